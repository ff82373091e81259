"""What a tuning or training job did: the search, the winner's figures, and whether it went live."""

from typing import Any

from app.cli import output
from app.cli.reports import models

_BASELINES = {"active": "active recipe", "popularity": "popularity", "meanRating": "mean rating"}
_MINOR_METRICS = ("capped-recall", "map", "mrr", "precision")
_LEAST_IMPORTANCE = 0.05


def report(job: dict[str, Any]) -> None:
    result = job["result"]
    if result.get("tried"):
        _search(job)
        output.say()
    output.facts({"model": result["modelId"]} | models.recipe_facts(result) | _influences(result))
    if "test" in result:
        output.say()
        _figures(result)
    output.say()
    _ending(job["dataset"], result)


def _search(job: dict[str, Any]) -> None:
    result = job["result"]
    output.table(
        ["=tried", ">trials", ">took", f">best {result['metric']} (validation)"],
        (
            [t["algorithm"], t["trials"], output.duration(t["seconds"]), output.figure(t["best"])]
            for t in result["tried"]
        ),
    )
    for note in result.get("notes", ()):
        output.say(note, style="dim")
    if front := result.get("front"):
        words = "jobs", "trials", job["id"], "--show", job["request"]["tradeOff"]
        output.suggest(f"Trials {output.shown(front)} are on the Pareto front", *words)


def _influences(result: dict[str, Any]) -> dict[str, Any]:
    shares = result.get("importance", {}).get(result["algorithm"], {})
    narrowed = result.get("narrowing", {}).get(result["algorithm"], {})
    facts = {
        "what mattered": [f"{n} {s:.0%}" for n, s in shares.items() if s >= _LEAST_IMPORTANCE],
        "fixed early": narrowed.get("fixed"),
        "narrowed": list(narrowed.get("ranges", ())),
    }
    return {name: fact for name, fact in facts.items() if fact}


def _figures(result: dict[str, Any]) -> None:
    test, metric, split = result["test"], result["metric"], result["split"]
    names = {"model": "this model"} | {k: v for k, v in _BASELINES.items() if k in test}
    others = [m for m in test["model"] if m != metric and not m.startswith(_MINOR_METRICS)]

    def row(label: str, values: dict[str, float]) -> list[str]:
        return [label, *(output.figure(values.get(name)) for name in names)]

    rows = [row(m, {name: test[name].get(m) for name in names}) for m in (metric, *others)]
    rows[1:1] = [
        row(("  " if s["metric"] == metric else f"{s['metric']}, ") + s["description"], s["values"])
        for s in result.get("segments", ())
    ]
    users = output.counted(split["test"]["users"], "user")
    output.table(
        [f"test ({users}, {split['method']} split)", *(f">{n}" for n in names.values())],
        rows,
    )


def _ending(dataset: str, result: dict[str, Any]) -> None:
    if "promotion" in result:
        models.promotion(result["promotion"])
    if result["active"]:
        output.suggest("Try it", "recommend", dataset, "USER")
    else:
        output.suggest("To make it live", "models", "promote", dataset, result["modelId"])
