"""The Prometheus figures that are read from the database, and so are the same on every host."""

import time
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import Connection, func, select

from app.infra.queue import LANES
from app.infra.tables import datasets, jobs, models
from app.services.jobs import UNFINISHED, JobKind, lane_of
from app.services.service import Service

_LATEST_JOBS = 100


def read(service: Service) -> list[GaugeMetricFamily]:
    with service.database.connect() as connection:
        return [_model_ages(connection), *_queue(connection), _failures(connection)]


def _model_ages(connection: Connection) -> GaugeMetricFamily:
    ages = GaugeMetricFamily(
        "recengine_model_age_seconds", "Since the active model was stored.", labels=["dataset"]
    )
    alive = select(datasets.c.id, datasets.c.promotions).where(datasets.c.id.is_not(None))
    active = {promoted[-1]: id_ for id_, promoted in connection.execute(alive) if promoted}
    stored = select(models.c.id, models.c.created_at).where(models.c.id.in_(active))
    for model, created_at in connection.execute(stored):
        ages.add_metric([active[model]], time.time() - created_at)
    return ages


def _queue(connection: Connection) -> list[GaugeMetricFamily]:
    depth = GaugeMetricFamily("recengine_jobs", "Unfinished jobs.", labels=["lane", "status"])
    waits = GaugeMetricFamily(
        "recengine_oldest_queued_job_seconds", "Since it was submitted, or 0.", labels=["lane"]
    )
    groups = connection.execute(
        select(jobs.c.kind, jobs.c.status, func.count(), func.min(jobs.c.created_at))
        .where(jobs.c.status.in_(UNFINISHED))
        .group_by(jobs.c.kind, jobs.c.status)
    ).all()
    for lane in LANES:
        for status in UNFINISHED:
            own = [group[2:] for group in groups if (lane_of(group[0]), group[1]) == (lane, status)]
            depth.add_metric([lane, status], sum(count for count, _ in own))
            if status == "queued":
                waits.add_metric([lane], max((time.time() - at for _, at in own), default=0))
    return [depth, waits]


def _failures(connection: Connection) -> GaugeMetricFamily:
    failures = GaugeMetricFamily(
        "recengine_recently_failed_jobs",
        f"Among the latest {_LATEST_JOBS} jobs, those that failed within the last hour.",
        labels=["kind"],
    )
    latest = select(jobs.c.kind, jobs.c.status, jobs.c.ended_at).order_by(jobs.c.number.desc())
    failed = [
        kind
        for kind, status, ended_at in connection.execute(latest.limit(_LATEST_JOBS))
        if status == "failed" and ended_at > time.time() - 3600
    ]
    for kind in get_args(JobKind):
        failures.add_metric([kind], failed.count(kind))
    return failures
