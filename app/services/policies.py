"""When the service may retrain a dataset by itself, and how it gives way to people."""

import time
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import Field
from sqlalchemy import insert, select, update

from app.infra import tables
from app.infra.tables import datasets, freshness
from app.services import jobs
from app.services.service import Session
from recengine.options import Options

Hours = Annotated[float, Field(ge=0, le=100_000)]
Events = Annotated[int, Field(ge=0, le=10**12)]

MODEL_KINDS = ("training", "tuning")


class Policy(Options):
    enabled: bool = True
    """Whether the service starts any training or tuning by itself."""
    first_model_events: Events = 100
    """A dataset without a model gets one at this many events. 0 is never."""
    retrain_every_hours: Hours = 24
    """Train the active recipe again this often, if the data has changed. 0 is never."""
    retrain_after_events: Events | None = None
    """Or after this many new events. By default a tenth more, and at least 100. 0 is never."""
    retune_every_hours: Hours = 720
    """Search for a better recipe this often, if there are new events. 0 is never."""
    retune_after_events: Events | None = None
    """Or after this many new events. By default as many again, and at least 1,000. 0 is never."""
    retune_seconds: Annotated[float, Field(gt=0, le=30 * 86_400)] | None = None
    """The time for each search. By default that of the search it repeats, up to ten minutes."""
    keep_recipe: bool = False
    """Retrain, but never retune. Choosing a model or a recipe yourself switches it on."""


class Stored(NamedTuple):
    policy: Policy
    chosen_at: float = 0
    chosen_changes: int = 0


def read(session: Session) -> Stored:
    row = session.execute(select(freshness).filter_by(dataset=session.key)).first()
    if row is None:
        return Stored(Policy())
    return Stored(Policy.parse(row.policy), row.chosen_at or 0, row.chosen_changes or 0)


def event_changes(session: Session) -> int:
    own = select(datasets.c.event_changes).filter_by(key=session.key)
    return int(session.execute(own).scalar_one())


def change(session: Session, changes: Mapping[str, Any], **columns: Any) -> None:
    """`changes` are camelCase. An automatic job that is no longer allowed is cancelled."""
    with session.writing(changes_data=False):
        policy = Policy.parse({**read(session).policy.model_dump(), **changes})
        columns["policy"] = policy.model_dump(exclude_defaults=True)
        own = update(freshness).filter_by(dataset=session.key)
        if not session.execute(own.values(columns)).rowcount:
            session.execute(insert(freshness).values(dataset=session.key, **columns))
        if not policy.enabled:
            give_way(session, "Automatic jobs were switched off.")
        elif policy.keep_recipe:
            give_way(session, "keepRecipe was switched on.", ("tuning",))


def note_choice(session: Session) -> None:
    """Call it while writing. What a person chose is not replaced until it is due anew."""
    give_way(session, "Someone chose a model.")
    chosen = {"chosen_at": time.time(), "chosen_changes": event_changes(session)}
    change(session, {"keepRecipe": True}, **chosen)


def give_way(session: Session, why: str, kinds: tuple[str, ...] = MODEL_KINDS) -> None:
    """Cancels the service's own jobs."""
    automatic = select(tables.jobs).where(
        tables.jobs.c.dataset == session.key,
        tables.jobs.c.status.in_(jobs.UNFINISHED),
        tables.jobs.c.kind.in_(kinds),
        tables.jobs.c.trigger.is_not(None),
    )
    with session.writing(changes_data=False):
        for job in session.execute(automatic).all():
            jobs.end(session, job, "cancelled", error=why)
