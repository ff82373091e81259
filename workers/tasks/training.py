"""Tuning and training jobs."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from app.infra.artifacts import job_folder
from app.services import image_vectors, jobs, models
from app.services.hands import Hand
from app.services.leases import Lease, fair_share
from app.services.snapshots import read_dataset
from app.services.submissions import TrainingRequest
from recengine import Dataset, Model
from recengine.algorithms.registry import find_algorithm
from recengine.evaluation.splits import make_folds
from recengine.search.plan import Plan
from recengine.search.trials import Trial
from recengine.training import fit
from recengine.tuning import run_study
from workers.spreading import open_runner, work_as_hand
from workers.tasks.embedding import embed_for_training


class _Snapshot(NamedTuple):
    data: Dataset
    revision: int
    images: dict[str, Any] | None
    precedents: list[dict[str, Any]]


def tune(lease: Lease) -> None:
    plan = Plan.parse(lease.job.request)
    snapshot = _snapshot(lease, plan.algorithms)
    study = run_study(
        snapshot.data,
        plan,
        fair_share(lease.service, lease.job.machine),
        lease.earlier_trials(),
        lease.job.seconds_spent,
        lease.record,
        lease.report_progress,
        precedents=[Trial.parse(trial) for trial in snapshot.precedents],
        open_runner=partial(open_runner, lease),
    )
    result = {
        "metric": plan.metric,
        "bestTrial": study.best.number,
        "trials": len(study.trials),
        "validation": study.validation,
        "test": study.test,
        "split": study.split,
    }
    _publish(lease, snapshot, study.model, result, study.test["model"])


def run_trials(hand: Hand) -> None:
    plan = Plan.parse(hand.request())
    data = Dataset.load(
        hand.service.artifacts.fetch(f"{job_folder(hand.dataset, hand.job_id)}/data")
    )
    fold = make_folds(data, plan.split, plan.seed or 0).validation
    work_as_hand(hand, fold, fair_share(hand.service, hand.machine))


def train(lease: Lease) -> None:
    request = TrainingRequest.parse(lease.job.request)
    algorithm = find_algorithm(request.algorithm)
    snapshot = _snapshot(lease, [algorithm.name])
    recipe = algorithm, algorithm.parse(request.params), request.seed
    model = fit(
        snapshot.data,
        *recipe,
        fair_share(lease.service, lease.job.machine),
        request.backend,
        lease.report_progress,
    )
    _publish(lease, snapshot, model, {}, {})


def _publish(
    lease: Lease,
    snapshot: _Snapshot,
    model: Model,
    result: dict[str, Any],
    metrics: dict[str, float],
) -> None:
    images = snapshot.images or {}
    network = images.get("network") if model.uses_content else None
    result = result | ({"images": images} if images else {})
    models.publish(
        lease, model, result, metrics=metrics, revision=snapshot.revision, image_model=network
    )


def _snapshot(lease: Lease, algorithms: Iterable[str]) -> _Snapshot:
    """Saved once, so that a resumed job's trials all see the same data."""
    service, job, artifacts = lease.service, lease.job, lease.service.artifacts
    data_name, notes_name = (
        f"{job_folder(job.dataset, job.id)}/{name}" for name in ("data", "notes")
    )
    if artifacts.find(data_name) is None:
        chosen = [find_algorithm(name) for name in algorithms]
        needs = {need for algorithm in chosen for need in algorithm.needs + algorithm.uses}
        images = embed_for_training(lease) if "item properties" in needs else None
        with service.open(job.dataset) as session, session.snapshot():
            data, keys = read_dataset(session, needs)
            network = (images or {}).get("network")
            described = image_vectors.with_embeddings(session, network, data.item_properties, keys)
            precedents = jobs.precedents(session)
        with artifacts.draft() as draft:
            draft.write_text(json.dumps([session.state.revision, images, precedents]))
            artifacts.publish(draft, notes_name)
            replace(data, item_properties=described).save(draft)
            artifacts.publish(draft, data_name)
    notes = json.loads(artifacts.fetch(notes_name).read_text())
    return _Snapshot(Dataset.load(artifacts.fetch(data_name)), *notes)
