"""What tuning and training jobs are asked to do, and the checks made before it is queued."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Self

from pydantic import model_validator
from sqlalchemy import exists, select

from app.infra.tables import events
from app.services import jobs
from app.services.service import Session
from recengine.algorithms.registry import find_algorithm
from recengine.data.feedback import Kind
from recengine.data.histories import NO_TIME
from recengine.errors import InvalidInputError
from recengine.options import Options
from recengine.search.plan import Plan, Seed
from recengine.training import Backend


class TrainingRequest(Options):
    algorithm: str = "als"
    params: dict[str, Any] = {}
    """`GET /v1/algorithms` lists each algorithm's parameters and their defaults."""
    seed: Seed = 0
    backend: Backend = "threads"
    """Threads are faster; processes work over shared memory."""

    @model_validator(mode="after")
    def _check_params(self) -> Self:
        find_algorithm(self.algorithm).parse_recipe(self.params)
        return self


def submit_tuning(session: Session, plan: Plan) -> str:
    _check_needs(session, plan.algorithms, plan.require_events)
    return jobs.add(session, "tuning", plan.model_dump(mode="json", exclude_unset=True))


def submit_training(session: Session, request: TrainingRequest) -> str:
    algorithm = find_algorithm(request.algorithm)
    require_events = partial(algorithm.require_events, params=algorithm.parse(request.params))
    _check_needs(session, [algorithm.name], require_events)
    return jobs.add(session, "training", request.model_dump(mode="json"))


def _check_needs(
    session: Session, algorithms: Iterable[str], require_events: Callable[[bool, bool], None]
) -> None:
    """While imports are pending, only the job itself can tell."""

    def has_event(*conditions: Any) -> bool:
        visible = session.visible(events)
        return bool(session.execute(select(exists().where(visible, *conditions))).scalar())

    with session.snapshot():
        if jobs.has_unfinished(session, *jobs.DATA_KINDS):
            return
        if not has_event():
            raise InvalidInputError(
                f"The dataset {session.state.id!r} has no interactions to learn from. Import some "
                "first; if you did, its list of jobs says why that failed."
            )
        for name in algorithms:
            find_algorithm(name).require(session.config.types["item"], session.config.types["user"])
        with suppress(
            InvalidInputError
        ):  # most jobs need neither, and looking can read every event
            require_events(False, False)
            return
        require_events(
            has_event(events.c.kind == Kind.RATING.value), has_event(events.c.time != NO_TIME)
        )
