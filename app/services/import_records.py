"""The imports that a dataset holds, and for how long each can be undone."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from sqlalchemy import Row, delete, func, insert, select, update

from app.infra.tables import imports, jobs, property_changes, repeats
from app.services import repeats as repeated_events
from app.services.service import NoDatasetError, Service, Session
from app.services.sweeps import Span, sweep
from recengine.data.catalogue import Entity
from recengine.data.properties import PropertyType
from recengine.options import Options

UNDOABLE_DAYS = 30
"""Without a limit, a nightly full export would add a repeat of every event for ever."""

STANDING = ("stored", "settled")


class Effects(Options):
    """What an import did to its dataset's configuration."""

    entity: Entity
    types: dict[str, PropertyType]
    """Of the properties in its file."""
    declared: list[str] = []
    """Those of them that were new."""
    scales: tuple[tuple[float, float] | None, tuple[float, float] | None] | None = None
    """The rating scale before and after it, if it has ratings."""


class Place(NamedTuple):
    """How far a database source has been read."""

    feed: str
    bookmark: dict[str, Any]
    seen: bytes


def add(session: Session, source: int, job: str, effects: Effects, place: Place | None) -> None:
    record = {"dataset": session.key, "source": source, "job": job, "created_at": time.time()}
    record |= {"status": "stored", "effects": effects.model_dump(), "undone": {}}
    session.execute(insert(imports).values(record | (place._asdict() if place else {})))


def change(session: Session, source: int, **columns: Any) -> None:
    session.execute(update(imports).filter_by(dataset=session.key, source=source).values(columns))


def find(session: Session, job_id: str) -> Row[Any] | None:
    own = select(*imports.c["source", "status", "effects", "undone"]).filter_by(dataset=session.key)
    return None if "\0" in job_id else session.execute(own.filter_by(job=job_id)).first()


def effects_after(session: Session, source: int) -> dict[int, Effects]:
    """Of the later imports that are not undone, oldest first."""
    later = select(imports.c.source, imports.c.effects).where(
        imports.c.dataset == session.key, imports.c.source > source, imports.c.status != "undone"
    )
    rows = session.execute(later.order_by(imports.c.source))
    return {number: Effects.parse(effects) for number, effects in rows}


def last_place(session: Session, feed: str) -> Place | None:
    """Undoing the latest refresh therefore makes the next one read its rows again."""
    own = select(*imports.c[Place._fields]).filter_by(dataset=session.key, feed=feed)
    newest = own.where(imports.c.status.in_(STANDING)).order_by(imports.c.source.desc())
    row = session.execute(newest.limit(1)).first()
    return None if row is None else Place(*row)


def latest(session: Session, count: int, offset: int) -> list[dict[str, Any]]:
    recorded = (imports.c.dataset == jobs.c.dataset) & (imports.c.job == jobs.c.id)
    rows = session.execute(
        select(*jobs.c["id", "request", "result", "ended_at"], imports.c.status)
        .select_from(jobs.outerjoin(imports, recorded))
        .where(jobs.c.dataset == session.key, jobs.c.kind == "import")
        # One that failed after it had published is completed by the janitor.
        .where(jobs.c.result.is_not(None), jobs.c.ended_at.is_not(None))
        .order_by(jobs.c.number.desc())
        .limit(count)
        .offset(offset)
    )
    return [
        {"id": row.id}
        | {name: row.request.get(name) for name in ("kind", "name", "source")}
        | {"status": row.status if row.status in ("undoing", "undone") else "stored"}
        | {"undoable": row.status in ("stored", "undoing")}
        | {"createdAt": row.ended_at, "report": row.result}
        for row in rows
    ]


def settle_old_imports(service: Service) -> None:
    """Make them permanent, and drop what only undoing them would need."""
    is_due = imports.c.created_at < time.time() - UNDOABLE_DAYS * 86_400
    due = select(imports.c.dataset, func.max(imports.c.source)).filter_by(status="stored")
    with service.database.connect() as connection:
        newest = connection.execute(due.where(is_due).group_by(imports.c.dataset)).all()
    for dataset, source in newest:
        with suppress(NoDatasetError):
            _settle(service, dataset, source)


def _settle(service: Service, dataset: int, source: int) -> None:
    @contextmanager
    def writing() -> Iterator[Session]:
        with service.open(dataset) as session, session.writing(changes_data=False):
            yield session

    def drop_changes(session: Session, span: Span) -> None:
        scope = span.of(session, property_changes.c.key), property_changes.c.source <= source
        session.execute(delete(property_changes).where(*scope))

    with writing() as session:
        old = imports.c.dataset == dataset, imports.c.source <= source
        if session.execute(select(imports.c.job).where(*old).filter_by(status="undoing")).first():
            return
        session.execute(
            update(imports).where(*old).filter_by(status="stored").values(status="settled")
        )
    sweep(writing, repeats.c.user_key, lambda s, span: repeated_events.prune(s, source, *span))
    sweep(writing, property_changes.c.key, drop_changes)
