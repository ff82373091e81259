"""What an API process counts for Prometheus.

The client library takes a lock or two for each figure, so requests only append to a buffer, and a
thread hands the sums over. Where `serve` starts several processes, each keeps its sums in a file
under PROMETHEUS_MULTIPROC_DIR, and whichever is asked adds them up.
"""

import os
import threading
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TypeVar

import prometheus_client as prometheus
from prometheus_client.multiprocess import MultiProcessCollector

from app.infra.repeating import repeating

T = TypeVar("T")

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_MOST_DATASETS = 1000
_MOST_BUFFERED = 100_000
_HAND_OVER_SECONDS = 0.5


class _Histogram(prometheus.Histogram):
    def observe_all(self, amounts: list[float]) -> None:
        amounts, below = sorted(amounts), 0
        self._sum.inc(sum(amounts))
        for bucket, bound in zip(self._buckets, self._upper_bounds, strict=True):
            if (within := bisect_right(amounts, bound)) > below:
                bucket.inc(within - below)
                below = within


prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
_REGISTRY = prometheus.CollectorRegistry()
_REQUESTS = prometheus.Counter(
    "recengine_requests", "Requests answered.", ["method", "route", "status"], registry=_REGISTRY
)
_SECONDS = _Histogram(
    "recengine_request_duration_seconds",
    "From a request's headers to the end of its answer.",
    ["method", "route"],
    buckets=_BUCKETS,
    registry=_REGISTRY,
)
_LISTS = prometheus.Counter(
    "recengine_recommendations_total",
    "Lists served, by the source of their first entry and by how much of them a fallback filled.",
    ["dataset", "source", "fallback"],
    registry=_REGISTRY,
)

requests: deque[tuple[tuple[str, str, int], float]] = deque(maxlen=_MOST_BUFFERED)
"""Append the method, route and status; and the seconds."""

lists: deque[tuple[str, str, str, str]] = deque(maxlen=_MOST_BUFFERED)
"""Append the dataset, the source that should answer, and those of the first and last entries."""

_datasets: set[str] = set()
_handing_over = threading.Lock()


def _drained(buffer: deque[T]) -> list[T]:
    return [buffer.popleft() for _ in range(len(buffer))]


def _hand_over() -> None:
    with _handing_over:
        times = defaultdict(list)
        for labels, seconds in _drained(requests):
            times[labels].append(seconds)
        for (asked, route, status), amounts in times.items():
            method = asked if asked in _METHODS else "other"
            _REQUESTS.labels(method, route, status).inc(len(amounts))
            _SECONDS.labels(method, route).observe_all(amounts)
        for (dataset, wanted, first, last), count in Counter(_drained(lists)).items():
            if len(_datasets) < _MOST_DATASETS:
                _datasets.add(dataset)
            fallback = "whole" if first != wanted else "part" if last != wanted else "none"
            _LISTS.labels(dataset if dataset in _datasets else "(other)", first, fallback).inc(
                count
            )


def counting() -> AbstractContextManager[None]:
    return repeating(_hand_over, _HAND_OVER_SECONDS)


def counted() -> Iterable[prometheus.Metric]:
    """By all processes of this `serve`. The others' last half second is missing."""
    _hand_over()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        return MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call,no-any-return]
    return _REGISTRY.collect()
