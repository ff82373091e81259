"""Stored models."""

from typing import Any

import click

from app.cli import output


def parameters(recipe: dict[str, Any]) -> str:
    if members := recipe["params"].get("members"):
        return " + ".join(f"{m['weight']:.2g} {m['algorithm']}" for m in members)
    return output.shown(recipe["params"])


def recipe_facts(recipe: dict[str, Any]) -> dict[str, str]:
    facts = {"algorithm": recipe["algorithm"], "parameters": parameters(recipe)}
    for number, member in enumerate(recipe["params"].get("members", ()), 1):
        facts[f"member {number}"] = f"{member['algorithm']}: {parameters(member)}"
    return {name: fact for name, fact in facts.items() if fact}


def _interval(ends: list[float] | None) -> str | None:
    return f"{output.figure(ends[0])} to {output.figure(ends[1])}" if ends else None


def promotion(decided: dict[str, Any]) -> None:
    decision, *evidence = output.sentences(decided["reason"])
    output.say(decision, style="bold green" if decided["promoted"] else "bold yellow")
    for sentence in evidence:
        output.say(sentence)


def _main_figure(model: dict[str, Any]) -> str | None:
    metric = (model["evaluation"] or {}).get("metric") or next(iter(model["metrics"]), None)
    return metric and f"{metric} {output.figure(model['metrics'][metric])}"


def listing(models: list[dict[str, Any]]) -> None:
    if not models:
        output.say("There are no models. 'recengine tune' and 'recengine train' make them.")
        return
    output.table(
        ["=", "=model", "algorithm", "on test data", "trained"],
        (
            [
                "*" if model["active"] else "",
                model["id"],
                model["algorithm"],
                _main_figure(model),
                output.local_time(model["createdAt"]),
            ]
            for model in models
        ),
    )
    if any(model["active"] for model in models):
        output.say("* active", style="dim")


def details(model: dict[str, Any]) -> None:
    facts = {"model": model["id"], "active": model["active"]} | recipe_facts(model)
    facts |= {"trained": output.local_time(model["createdAt"]), "job": model["job"]}
    output.facts(facts)
    evaluation = model["evaluation"] or {}
    if model["metrics"]:
        output.say()
        output.table(
            ["=on test data", ">", ">95% interval"],
            (
                [name, output.figure(value), _interval(evaluation.get("intervals", {}).get(name))]
                for name, value in model["metrics"].items()
            ),
        )
    if model["promotion"]:
        output.say()
        promotion(model["promotion"])


def now_active(model: dict[str, Any]) -> None:
    output.say(f"The {model['algorithm']} model {model['id']} is active.")
    output.say("Since you have chosen it, no automatic search will replace its recipe.")
    dataset = click.get_current_context().params["dataset"]
    output.suggest("To retune again", "freshness", "set", dataset, "keepRecipe=false")
