"""Jobs and their trials."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from app.cli import output
from app.cli.following import UNFINISHED, state_of
from app.cli.reports import imports, models, tuning


def _exported(job: dict[str, Any]) -> None:
    output.say(f"The lists of {output.counted(job['result']['users'], 'user')} are ready.")
    output.suggest(
        "To save them", "exports", "fetch", job["id"], f"lists.{job['result']['format']}"
    )


_REPORTS: dict[str, Callable[[dict[str, Any]], None]] = {
    "import": imports.stored,
    "undo": imports.undone,
    "export": _exported,
    "tuning": tuning.report,
    "training": tuning.report,
}


def outcome(job: dict[str, Any]) -> None:
    """A failure prints nothing here: it ends the command with an error."""
    if job["status"] in UNFINISHED:
        output.suggest(f"The {job['kind']} job is {job['status']}", "jobs", "follow", job["id"])
    elif job["status"] == "succeeded":
        _REPORTS.get(job["kind"], _plain_result)(job)


def _plain_result(job: dict[str, Any]) -> None:
    output.facts(job["result"] or {})


def status(job: dict[str, Any]) -> None:
    state = job["status"]
    if state in UNFINISHED:
        state = ", ".join(filter(None, [state, f"{job['progress']:.0%}", state_of(job)]))
    facts = {"job": job["id"], "kind": job["kind"], "dataset": job["dataset"], "status": state}
    facts |= {"trigger": job["trigger"]}
    facts |= {"submitted": output.local_time(job["createdAt"]), "took": _took(job)}
    output.facts({name: fact for name, fact in (facts | {"error": job["error"]}).items() if fact})
    if job["status"] == "succeeded":
        output.say()
        outcome(job)


def _took(job: dict[str, Any]) -> str | None:
    if not job["startedAt"] or not job["endedAt"]:
        return None
    started, ended = (datetime.fromisoformat(job[name]) for name in ("startedAt", "endedAt"))
    return output.duration((ended - started).total_seconds())


def listing(jobs: list[dict[str, Any]]) -> None:
    if not jobs:
        output.say("There are no jobs.")
        return
    output.table(
        ["=job", "kind", "status", "submitted", ">took", "trigger"],
        (
            [
                *(job[name] for name in ("id", "kind", "status")),
                *(output.local_time(job["createdAt"]), _took(job), job["trigger"]),
            ]
            for job in jobs
        ),
    )


def trials(tried: list[dict[str, Any]]) -> None:
    if not tried:
        output.say("There are no trials.")
        return
    metric = _tuned_metric(tried)
    others = click.get_current_context().params["show"]
    output.table(
        [
            ">trial",
            "=algorithm",
            *(f">{name}" for name in (metric, *others)),
            ">took",
            "parameters",
        ],
        (
            [
                trial["number"],
                trial["algorithm"],
                _figure(trial, metric) if trial["status"] == "succeeded" else trial["status"],
                *(_figure(trial, name) for name in others),
                None if trial["seconds"] is None else output.duration(trial["seconds"]),
                " ".join([models.parameters(trial), *(f"({why})" for why in _remarks(trial))]),
            ]
            for trial in tried
        ),
    )


def _figure(trial: dict[str, Any], name: str) -> str:
    if name == "latency" and trial["latencyMs"] is not None:
        return f"{trial['latencyMs']:.2f} ms"
    return output.figure(trial["metrics"].get(name))


def _remarks(trial: dict[str, Any]) -> list[str]:
    return [remark for remark in (trial["error"], *trial.get("unmet", ())) if remark]


def _tuned_metric(tried: list[dict[str, Any]]) -> str:
    """The one that gives every trial's score. An error is negated there."""
    scored = [trial for trial in tried if trial["score"] is not None]
    names = scored[0]["metrics"] if scored else ()
    fitting = (n for n in names if all(t["metrics"].get(n) == abs(t["score"]) for t in scored))
    return next(fitting, "result")
