"""The expert's form for a tuning job. Every field comes from a declaration in the library."""

from typing import Any, NamedTuple

from starlette.datastructures import QueryParams

from app.services.submissions import TuningRequest
from app.web import forms
from app.web.formats import plain
from recengine.algorithms.base import Algorithm
from recengine.algorithms.registry import ALGORITHMS
from recengine.errors import InvalidInputError
from recengine.evaluation.metrics import ERRORS, Metric
from recengine.search.ranges import Choice, Interval, Range
from recengine.search.strategies.registry import STRATEGIES


class Parameter(NamedTuple):
    name: str
    field: forms.Field
    searched: Range | None

    @property
    def interval(self) -> Interval | None:
        return self.searched if isinstance(self.searched, Interval) else None

    @property
    def usual(self) -> str:
        """What happens to it if its fields stay empty."""
        if isinstance(self.searched, Choice):
            return plain(self.searched.values)
        return "searched" if self.searched else self.field.default


def _parameters(algorithm: Algorithm[Any]) -> list[Parameter]:
    ranges = algorithm.params.search_ranges({}, None)
    fields = forms.fields_of(algorithm.params, f"space.{algorithm.name}.")
    named = ((field.name.rpartition(".")[2], field) for field in fields)
    found = [Parameter(name, field, ranges.get(name)) for name, field in named]
    # A blend's members are the search's own winners.
    return [] if algorithm.name == "blend" else sorted(found, key=lambda p: p.searched is None)


PARAMETERS = {name: (found, _parameters(found)) for name, found in ALGORITHMS.items()}
STRATEGY_OPTIONS = {name: forms.fields_of(found, f"{name}.") for name, found in STRATEGIES.items()}
FIELDS = forms.fields_of(
    TuningRequest, without=("algorithms", "strategy", "strategyOptions", "space", "constraints")
)
METRICS = [*map(str, Metric("ndcg", 10).with_siblings()), *ERRORS]
USUAL_CONSTRAINTS = ("coverage@10", "latency")
USUAL_STRATEGY = TuningRequest.model_fields["strategy"].default


def request_of(form: QueryParams) -> TuningRequest:
    values = forms.values_of(FIELDS, form)
    if "narrowing" in form:
        values.setdefault("narrowing", {})
    if constraints := _constraints(form):
        values["constraints"] = constraints
    if strategy := form.get("strategy"):
        values["strategy"] = strategy
        if options := forms.values_of(STRATEGY_OPTIONS.get(strategy, ()), form):
            values["strategyOptions"] = options[strategy]
    if algorithms := form.getlist("algorithms"):
        values["algorithms"] = algorithms
        spaces = {name: _space(name, form) for name in algorithms if name in PARAMETERS}
        values["space"] = {name: space for name, space in spaces.items() if space}
    return TuningRequest.parse(values)


def _given(form: QueryParams, prefix: str, *names: str) -> dict[str, Any]:
    texts = {name: form.get(f"{prefix}.{name}") for name in names}
    return {name: forms.literal(text) for name, text in texts.items() if text}


def _constraints(form: QueryParams) -> dict[str, Any]:
    rows = (f"constraint.{row}" for row in range(len(USUAL_CONSTRAINTS)))
    bounds = [(form.get(row, ""), _given(form, row, "min", "max")) for row in rows]
    return {metric: given for metric, given in bounds if given}


def _space(algorithm: str, form: QueryParams) -> dict[str, Any]:
    space: dict[str, Any] = {}
    for name, field, _ in PARAMETERS[algorithm][1]:
        interval = _given(form, field.name, "low", "high", "log")
        choices = forms.literals(form.get(field.name, ""))
        if interval and choices:
            raise InvalidInputError(f"Give {algorithm}'s {name} values or a range, but not both.")
        if interval or choices:
            is_fixed = len(choices) == 1 and not isinstance(choices[0], list)
            space[name] = choices[0] if is_fixed else interval or choices
    return space
