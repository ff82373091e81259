"""The list of jobs, and one job as it runs and after it has ended."""

from typing import Any

from fastapi import APIRouter, Request, Response

from app.api.management.routing import CurrentService
from app.services import jobs
from app.web.charts.trials import TrialCharts
from app.web.inputs import JobId, OpenDataset, PageNumber
from app.web.rendering import go_to, page
from recengine.evaluation.metrics import Metric
from recengine.search.importance import importance
from recengine.search.plan import Plan
from recengine.search.trials import Trial

router = APIRouter()

_A_PAGE = 25


@router.get("/datasets/{dataset}/jobs")
def show_all(request: Request, session: OpenDataset, number: PageNumber = 1) -> Response:
    latest = jobs.latest(session, _A_PAGE + 1, (number - 1) * _A_PAGE)
    return page(
        request,
        "jobs",
        jobs=latest[:_A_PAGE],
        is_live=any(job["status"] in jobs.UNFINISHED for job in latest),
        number=number,
        has_more=len(latest) > _A_PAGE,
    )


@router.get("/jobs/{job}")
def show(
    request: Request,
    service: CurrentService,
    job: JobId,
    sort: str = "",
    algorithm: str = "",
    number: PageNumber = 1,
) -> Response:
    found = jobs.find(service, job)
    with service.open(found["dataset"]) as session:
        trials = [Trial.parse(trial) for trial in jobs.list_trials(session.connection, job)]
        config = session.config
    return page(
        request,
        "job",
        dataset=found["dataset"],
        job=found,
        result=found["result"] or {},
        is_live=found["status"] in jobs.UNFINISHED,
        active_model=config.active_model,
        model_ids=config.model_ids,
        search=_search(found, trials, sort, algorithm, number) if trials else None,
    )


def _search(
    job: dict[str, Any], trials: list[Trial], sort: str, algorithm: str, number: int
) -> dict[str, Any]:
    result = job["result"] or {}
    metric = Metric.parse(job["request"].get("metric", Plan.model_fields["metric"].default))
    charts = TrialCharts(trials, str(metric))
    beside = [
        str(other) for other in metric.with_siblings() if other.name in ("recall", "coverage")
    ]
    sort = sort or (str(metric) if metric.is_error else f"-{metric}")
    scored = [trial for trial in trials if trial.score is not None and not trial.unmet]
    best = max(scored, key=lambda t: (t.number == result.get("bestTrial"), t.score), default=None)
    varied = charts.varied()
    wanted = (algorithm, best.algorithm if best else "", *varied)
    algorithm = next((name for name in wanted if name in varied), "")
    own = [trial for trial in trials if trial.algorithm == algorithm]
    shares = (result.get("importance") or importance(own)).get(algorithm, {})
    return {
        "metric": str(metric),
        "metrics": list(dict.fromkeys([str(metric), *beside])),
        "count": len(trials),
        "failed": sum(trial.status == "failed" for trial in trials),
        "best": best,
        "front": result.get("front") or [],
        "progress": charts.progress(),
        "trade_off": charts.trade_off(job["request"].get("tradeOff"), result.get("front") or []),
        "varied": varied,
        "algorithm": algorithm,
        "effects": [
            (name, shares.get(name), charts.effect(algorithm, name))
            for name in sorted(varied.get(algorithm, ()), key=lambda name: -shares.get(name, 0))
        ],
        "sort": sort,
        "rows": _sorted(trials, sort)[(number - 1) * _A_PAGE : number * _A_PAGE],
        "number": number,
        "has_more": len(trials) > number * _A_PAGE,
    }


def _sorted(trials: list[Trial], sort: str) -> list[Trial]:
    """By a column's name, which a minus reverses. Trials that lack the value come last."""
    name = sort.removeprefix("-")

    def value(trial: Trial) -> Any:
        own = {"number": trial.number, "seconds": trial.seconds}
        return (own | {"algorithm": trial.algorithm, "status": trial.status} | trial.metrics).get(
            name
        )

    values = [(value(trial), trial) for trial in trials]
    known = [pair for pair in values if pair[0] is not None]
    known.sort(key=lambda pair: pair[0], reverse=sort != name)
    return [trial for _, trial in known] + [trial for found, trial in values if found is None]


@router.post("/jobs/{job}/cancel")
def cancel(request: Request, service: CurrentService, job: JobId) -> Response:
    with service.open(jobs.find(service, job)["dataset"]) as session:
        jobs.cancel(session, job)
    return go_to(request, f"/ui/jobs/{job}")
