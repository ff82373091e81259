"""A job's data. It is saved once, so that every worker and every attempt sees the same."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from app.infra.artifacts import ArtifactStore, job_folder
from app.services import image_vectors, jobs, models, policies
from app.services.leases import Lease
from app.services.snapshots import read_dataset
from recengine import Dataset
from recengine.algorithms.base import Need
from recengine.algorithms.registry import ALGORITHMS
from workers.tasks.embedding import embed_for_training

_NOT_ASKED = "Images are downloaded only for a job that names an algorithm which uses content."


@dataclass(frozen=True)
class Snapshot:
    data: Dataset
    """Before the job's filters."""
    revision: int
    needs: list[Need]
    images: dict[str, Any] | None
    embedding_seconds: float
    precedents: list[dict[str, Any]]

    def suits(self, algorithm: str) -> bool:
        """Whether it has the properties that this algorithm would read."""
        return {need for need in _needs([algorithm]) if "properties" in need} <= set(self.needs)


def load_snapshot(artifacts: ArtifactStore, dataset: int, job_id: str) -> Snapshot:
    folder = job_folder(dataset, job_id)
    notes = json.loads(artifacts.fetch(f"{folder}/notes").read_text())
    return Snapshot(Dataset.load(artifacts.fetch(f"{folder}/data")), **notes)


def take_snapshot(
    lease: Lease, named: Sequence[str], candidates: Sequence[str], with_active: bool
) -> Snapshot:
    """For the `candidates`, of which the job has `named` some, and perhaps the active recipe."""
    job, artifacts = lease.job, lease.service.artifacts
    folder = job_folder(job.dataset, job.id)
    if artifacts.find(f"{folder}/data") is None:
        lease.report_activity(stage="reading")
        data, notes = _read(lease, named, candidates, with_active)
        with artifacts.draft() as draft:
            draft.write_text(json.dumps(notes))
            artifacts.publish(draft, f"{folder}/notes")
            data.save(draft)
            artifacts.publish(draft, f"{folder}/data")
    return load_snapshot(artifacts, job.dataset, job.id)


def _read(
    lease: Lease, named: Sequence[str], candidates: Sequence[str], with_active: bool
) -> tuple[Dataset, dict[str, Any]]:
    with lease.service.open(lease.job.dataset) as session:
        active = models.active(session) if with_active else None
        has_images = bool(image_vectors.image_names(session.config.types["item"]))
    needs = _needs([*candidates, *([active.algorithm] if active else [])])

    began, images = time.monotonic(), None
    # The first download can take far longer than a budget, so a search never starts it by itself.
    if "item properties" in _needs(named) or (active and active.image_model):
        images = embed_for_training(lease)
    elif has_images and "item properties" in _needs(candidates):
        images = {"skipped": _NOT_ASKED}
    notes: dict[str, Any] = {
        "needs": sorted(needs),
        "images": images,
        "embedding_seconds": time.monotonic() - began,
    }

    with lease.service.open(lease.job.dataset) as session, session.snapshot():
        data, keys = read_dataset(session, needs)
        network = (images or {}).get("network")
        described = image_vectors.with_embeddings(session, network, data.item_properties, keys)
        notes |= {"revision": session.state.revision, "precedents": jobs.precedents(session)}
        changes = policies.event_changes(session)
    lease.update(changes_seen=changes)
    return replace(data, item_properties=described), notes


def _needs(algorithms: Iterable[str]) -> set[Need]:
    """A stored model's algorithm may be one that this release does not have."""
    known = [ALGORITHMS[name] for name in algorithms if name in ALGORITHMS]
    return {need for algorithm in known for need in algorithm.needs + algorithm.uses}
