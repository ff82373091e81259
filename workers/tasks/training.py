"""Tuning and training jobs."""

from contextlib import suppress

from app.services.hands import Hand
from app.services.leases import Lease, fair_share
from app.services.submissions import RetrainingRequest, TrainingRequest, TuningRequest
from recengine import InvalidInputError
from recengine.algorithms.registry import find_algorithm
from recengine.reports import best_so_far, search_in_words, tried
from recengine.search.holdout import folds_of
from recengine.search.trials import Trial
from recengine.training import fit
from recengine.tuning import run_study
from workers.spreading import call_hands, work_as_hand
from workers.tasks.gate import Gate
from workers.tasks.snapshots import load_snapshot, take_snapshot

_SHARE_BEFORE_TESTING = 0.4  # the recipe is then trained again, and the active one too


def tune(lease: Lease) -> None:
    plan = TuningRequest.parse(lease.job.request)
    snapshot = take_snapshot(lease, plan.algorithms, plan.candidates, with_active=True)
    data, gate = plan.filters.apply(snapshot.data), Gate(lease, plan, snapshot)
    budget, earlier = plan.budget_for(data), lease.earlier_trials()
    lease.report_activity(
        stage="searching",
        metric=plan.metric,
        budget=budget.model_dump(),
        embeddingSeconds=round(snapshot.embedding_seconds, 1),
    )
    rival, cores = gate.rival_in_search(), fair_share(lease.service, lease.job.machine)
    study = run_study(
        data,
        plan,
        cores,
        earlier,
        lease.seconds_spent - snapshot.embedding_seconds,
        _Recorder(lease, plan.metric, earlier),
        lease.report_progress,
        precedents=[Trial.parse(trial) for trial in snapshot.precedents],
        active=rival.recipe if rival else None,
        open_runner=call_hands(lease, cores, plan.most_at_once),
        on_stage=lambda stage: lease.report_activity(stage=stage),
    )
    gate.adopt(study.exam, rival, study.split)
    result = {
        "summary": search_in_words(study.trials, study.best, plan.metric, study.split["method"]),
        "bestTrial": study.best.number,
        "trials": len(study.trials),
        "budget": study.budget.model_dump(),
        "validation": study.validation,
        "tried": tried(study.trials, plan.metric),
        "bestSoFar": best_so_far(study.trials, plan.metric),
    }
    gate.conclude(study.model, result | study.findings, study.unmet, study.budget.seconds)


class _Recorder:
    """Stores each trial, and keeps the job's activity up to date."""

    def __init__(self, lease: Lease, metric: str, earlier: list[Trial]) -> None:
        self._lease, self._metric = lease, metric
        self._ended = {trial.number: trial for trial in earlier if trial.status != "running"}
        self._report(list(self._ended.values()))

    def __call__(self, trial: Trial) -> None:
        self._lease.record(trial)
        if trial.status != "running":
            self._ended[trial.number] = trial
            self._report([*self._leader, trial])

    def _report(self, contenders: list[Trial]) -> None:
        best = best_so_far(contenders, self._metric)[-1:]
        self._leader = [self._ended[entry["trial"]] for entry in best]
        self._lease.report_activity(trials=len(self._ended), best=next(iter(best), None))


def run_trials(hand: Hand) -> None:
    plan = TuningRequest.parse(hand.request())
    snapshot = load_snapshot(hand.service.artifacts, hand.dataset, hand.job_id)
    fold = folds_of(plan.filters.apply(snapshot.data), plan).validation
    work_as_hand(hand, fold, fair_share(hand.service, hand.machine))


def train(lease: Lease) -> None:
    request = (RetrainingRequest if lease.job.trigger else TrainingRequest).parse(lease.job.request)
    algorithm, names = find_algorithm(request.algorithm), [request.algorithm]
    snapshot = take_snapshot(lease, names, names, with_active=request.is_measured)
    data, gate = request.filters.apply(snapshot.data), Gate(lease, request, snapshot)
    if request.asks_for_figures:
        request.folds(data)  # a split that cannot be made should not wait for the training
    share = _SHARE_BEFORE_TESTING if request.is_measured else 1
    lease.report_activity(stage="training")
    model = fit(
        data,
        algorithm,
        algorithm.parse(request.params),
        request.seed,
        fair_share(lease.service, lease.job.machine),
        request.backend,
        lambda done: lease.report_progress(share * done),
    )
    if request.is_measured:
        # Data that is too small to test on fails only a job that asked for figures.
        with suppress(*([] if request.asks_for_figures else [InvalidInputError])):
            gate.test(model)
    summary = f"{algorithm.name} was trained on {data.event_count:,} interactions."
    gate.conclude(model, {"summary": summary})
