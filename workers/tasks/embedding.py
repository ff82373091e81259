"""Embedding items' images: before a model that needs them is trained, and for items added later."""

from collections.abc import Callable
from typing import Any

import numpy as np

from app.services.entities import in_chunks
from app.services.image_vectors import ImageVectors, image_names
from app.services.leases import Lease
from recengine.arrays import unit_rows
from workers.images import DEFAULT_MODEL, embed_images, is_installed

_STORED_AT_ONCE = 2000
_SHARE_OF_TRAINING = 0.3


def embed_for_training(lease: Lease) -> dict[str, Any] | None:
    """A report for the job's result; None if the items have no images."""
    with lease.service.open(lease.job.dataset) as session:
        if not image_names(session.config.types["item"]):
            return None
    if not is_installed():
        return {"skipped": "The worker lacks the extra 'images', so images were not used."}
    network = lease.service.settings.image_model or DEFAULT_MODEL

    def report(share: float) -> None:
        lease.report_progress(share * _SHARE_OF_TRAINING)

    return _embed(lease, network, since=0, retry_broken=True, on_progress=report)


def embed_changed_items(lease: Lease) -> None:
    request = lease.job.request
    reports = [
        _embed(
            lease, network, request["since"], retry_broken=False, on_progress=lease.report_progress
        )
        for network in request["networks"]
    ]
    with lease.writing(changes_data=False) as session:
        lease.succeed(session, {"images": reports})


def _embed(
    lease: Lease, network: str, since: int, retry_broken: bool, on_progress: Callable[[float], None]
) -> dict[str, Any]:
    """An item with several images gets their mean."""
    settings = lease.service.settings
    with lease.service.open(lease.job.dataset) as session:
        stores = [ImageVectors(name, network) for name in image_names(session.config.types["item"])]
        outdated = {store: store.outdated(session, since, retry_broken) for store in stores}
    urls = [url for items in outdated.values() for own in items.values() for url in own]
    report: dict[str, Any] = {"images": 0, "embedded": 0, "failed": 0, "failures": []}
    vectors = {}
    if urls:
        cache = settings.folder() / "image-cache"
        embedded = embed_images(urls, cache, network, settings.image_hosts, on_progress)
        vectors = {urls[row]: embedded.vectors[row] for row in np.flatnonzero(embedded.ok)}
        report = {name: value for name, value in embedded.report.items() if name != "model"}

    def mean(own: list[str]) -> Any:
        found = [vectors[url] for url in own if url in vectors]
        return unit_rows(np.sum(found, axis=0, keepdims=True))[0] if found else None

    for store, items in outdated.items():
        for keys in in_chunks(list(items), _STORED_AT_ONCE):
            with lease.writing() as session:
                store.store(session, {key: (items[key], mean(items[key])) for key in keys})
    return {"network": network} | report
