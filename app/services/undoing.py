"""Taking an import back, as if it had never run, and keeping everything that happened since.

Each step removes the marks that it goes by, so an interrupted undo simply starts again.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from sqlalchemy import Row, func, select, update

from app.errors import ConflictError, NotFoundError
from app.infra import tables
from app.infra.tables import LIVE, USERS_A_BLOCK, events
from app.services import (
    datasets,
    entities,
    import_records,
    jobs,
    properties,
    property_changes,
    repeats,
)
from app.services.entities import ITEMS, USERS, Side
from app.services.import_records import UNDOABLE_DAYS, Effects
from app.services.import_staging import clear_leftovers
from app.services.leases import Lease
from app.services.service import Session
from app.services.sweeps import Span, sweep

_ENTITIES_A_CHUNK = 2000
_LOOKUPS_A_CHUNK = 50_000


def submit_undo(session: Session, job_id: str) -> str:
    _undoable(session, job_id)
    return jobs.add(session, "undo", {"import": job_id})


def _undoable(session: Session, job_id: str) -> Row[Any]:
    record = import_records.find(session, job_id)
    if record is not None and record.status == "undone":
        raise ConflictError("This import is undone already.")
    if record is not None and record.status != "settled":
        return record
    own = select(tables.jobs.c.status).filter_by(dataset=session.key, kind="import", id=job_id)
    status = None if "\0" in job_id else session.execute(own).scalar()
    if status is None:
        raise NotFoundError(
            f"The dataset has no import {job_id!r}. "
            f"GET /v1/datasets/{session.state.id}/imports lists them."
        )
    if status in jobs.UNFINISHED:
        raise ConflictError("This import has not ended. Cancel its job, and it stores nothing.")
    raise ConflictError(
        f"This import stored nothing, or can no longer be undone: that is possible for "
        f"{UNDOABLE_DAYS} days. Delete its users, items or events instead."
    )


def undo(lease: Lease) -> None:
    clear_leftovers(lease)
    with lease.writing() as session:
        record = _undoable(session, lease.job.request["import"])
        import_records.change(session, record.source, status="undoing")
        user_count = entities.next_key(session, USERS)
    undoing = _Undoing(record)
    sweep(lease.writing, events.c.user_key, undoing.withdraw_events)
    lease.report_progress(0.6)
    if undoing.effects.types:
        changes = tables.property_changes.c.key
        sweep(lease.writing, changes, undoing.restore_properties, _ENTITIES_A_CHUNK)
    # An item's events are found by one look into each block of users.
    items_a_chunk = _LOOKUPS_A_CHUNK // (user_count // USERS_A_BLOCK + 1) + 1
    for side, rows in ((USERS, _ENTITIES_A_CHUNK), (ITEMS, min(items_a_chunk, _ENTITIES_A_CHUNK))):
        sweep(lease.writing, side.table.c.key, partial(undoing.release_entities, side), rows)
    with lease.writing() as session:
        undoing.restore_configuration(session)
        import_records.change(session, record.source, status="undone", seen=None)
        # Every process takes a new number to mean that it must load everything again.
        session.update(published_import=session.state.published_import + 1, embedded_revision=0)
        for side in (ITEMS, USERS):
            session.mark_changed(side.plural)
        counts = undoing.counts
        result = {
            "removed": {name: counts[name] for name in ("interactions", "users", "items")},
            "keptInteractions": counts["kept"],
            "restored": {name: counts[f"restored {name}"] for name in ("users", "items")},
        }
        lease.succeed(session, lease.job.request | result)


class _Undoing:
    def __init__(self, record: Row[Any]) -> None:
        self._source, self.effects = record.source, Effects.parse(record.effects)
        self._side = ITEMS if self.effects.entity == "item" else USERS
        self.counts: Counter[str] = Counter(record.undone)

    def _count(self, session: Session, more: dict[str, int]) -> None:
        if any(more.values()):
            self.counts.update(more)
            import_records.change(session, self._source, undone=self.counts)

    def withdraw_events(self, session: Session, span: Span) -> None:
        removed, kept = repeats.withdraw(session, self._source, *span)
        session.count_event_changes(removed + kept)
        self._count(session, {"interactions": removed, "kept": kept})

    def restore_properties(self, session: Session, span: Span) -> None:
        side, later = self._side, import_records.effects_after(session, self._source)
        restored = property_changes.withdraw(
            session,
            side.entity,
            self._source,
            span.of(session, tables.property_changes.c.key),
            {source: effects.types for source, effects in later.items()},
        )
        types = session.config.types[side.entity]
        # A property may have been deleted since, and even added again with another type.
        intact = {name for name, type_ in self.effects.types.items() if types.get(name) == type_}
        for key, values in restored.items():
            entities.apply_values(
                session, side, key, {n: values[n] for n in values.keys() & intact}
            )
        self._count(session, {f"restored {side.plural}": sum(map(bool, restored.values()))})

    def release_entities(self, side: Side, session: Session, span: Span) -> None:
        """Those that the import created go, unless something else has come to hold them."""
        table = side.table
        created = select(*table.c["key", "id", "properties"]).where(
            span.of(session, table.c.key), table.c.source == self._source
        )
        described = {key: text != "{}" for key, id_, text in session.execute(created) if id_}
        if not described:
            return
        holders = _earliest_holders(session, side, list(described))
        heirs: dict[int | None, list[int]] = {}
        for key, has_values in described.items():
            heirs.setdefault(holders.get(key, LIVE if has_values else None), []).append(key)
        for heir, keys in heirs.items():
            if heir is None:
                entities.forget(session, side, keys)
                self._count(session, {side.plural: len(keys)})
            else:
                own = table.c.dataset == session.key, table.c.key.in_(keys)
                session.execute(update(table).where(*own).values(source=heir))

    def restore_configuration(self, session: Session) -> None:
        """What a later import relies on stays, and becomes that import's to take back."""
        entity, later = self.effects.entity, import_records.effects_after(session, self._source)

        def bequeath(heir: int, **changes: Any) -> None:
            later[heir] = later[heir].model_copy(update=changes)
            import_records.change(session, heir, effects=later[heir].model_dump())

        for name in self.effects.declared:
            heirs = [
                n for n, other in later.items() if other.entity == entity and name in other.types
            ]
            if heirs:
                bequeath(heirs[0], declared=[*later[heirs[0]].declared, name])
            else:
                properties.remove_if_unused(session, self._side, name)
        if self.effects.scales is None:
            return
        before, after = self.effects.scales
        rated = [(source, other.scales) for source, other in later.items() if other.scales]
        if not rated and session.config.settings.rating_scale == after != before:
            datasets.change_settings(session, {"ratingScale": before})
        elif rated and rated[0][1][0] == after:
            bequeath(rated[0][0], scales=(before, rated[0][1][1]))


def _earliest_holders(session: Session, side: Side, keys: Sequence[int]) -> dict[int, int]:
    """For each that has events or imported properties, the lowest source of those."""
    column, changes = events.c[f"{side.entity}_key"], tables.property_changes.c
    by_events = select(column, func.min(events.c.source)).where(
        entities.events_of(session, side, keys)
    )
    by_changes = select(changes.key, func.min(changes.source)).where(
        changes.dataset == session.key, changes.key.in_(keys), changes.entity == side.entity
    )
    rows = [
        *session.execute(by_events.group_by(column)),
        *session.execute(by_changes.group_by(changes.key)),
    ]
    return dict(sorted(rows, key=lambda row: -row[1]))
