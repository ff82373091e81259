"""Storing what was read from a file or a database, and reporting what became of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic.alias_generators import to_camel

from app.services import datasets, import_records, properties
from app.services.entities import ITEMS, USERS, Side
from app.services.import_records import Effects, Place
from app.services.import_staging import staging
from app.services.leases import Lease
from app.services.service import Session
from recengine.arrays import Array
from recengine.data.catalogue import Catalogue
from recengine.data.events import Events
from recengine.data.feedback import Feedback, Kind
from recengine.data.properties import PropertyType
from recengine.errors import InvalidInputError


def store_events(lease: Lease, read: Events, place: Place | None = None) -> None:
    """An event that the dataset already has takes the file's value, so repeating an import is safe."""
    ratings = read.columns["values"][read.columns["kinds"] == Kind.RATING]
    extremes = np.array([ratings.min(), ratings.max()]) if len(ratings) else ratings
    del ratings
    with lease.service.open(lease.job.dataset) as session:
        _rating_scale(session.config.settings, extremes)  # fail before the long part
    kinds = np.bincount(read.columns["kinds"], minlength=len(Kind))
    with staging(lease, len(read) + len(read.user_ids) + len(read.item_ids)) as staged:
        users = staged.add_entities(USERS, read.user_ids)
        items = staged.add_entities(ITEMS, read.item_ids, read.item_properties, fills=True)
        repeated = staged.add_events(read, users.keys, items.keys)

        def record(session: Session, changed: int) -> dict[str, Any]:
            old_scale = session.config.settings.rating_scale
            scale = _rating_scale(session.config.settings, extremes)
            if scale != old_scale:
                datasets.change_settings(session, {"ratingScale": scale})
            scales = (old_scale, scale) if len(extremes) else None
            effects = _declare(session, ITEMS, read.item_properties.types, scales=scales)
            import_records.add(session, staged.source, lease.job.id, effects, place)
            session.count_event_changes(len(read) - repeated + changed)
            return read.report | {
                "interactions": len(read),
                "stored": len(read) - repeated,
                "repeated": repeated,
                "changed": changed,
                "kinds": {to_camel(k.name.lower()): int(kinds[k]) for k in Kind if kinds[k]},
                "users": len(read.user_ids),
                "items": len(read.item_ids),
                "newUsers": users.new,
                "newItems": items.new,
                "filledItems": items.filled,
                "ratingScale": scale,
                "overlap": {"users": users.overlap, "items": items.overlap},
            }

        staged.publish(record)


def store_catalogue(lease: Lease, side: Side, read: Catalogue, place: Place | None = None) -> None:
    """The file's columns replace those properties of its rows; everything else stays."""
    with staging(lease, len(read.ids)) as staged:
        added = staged.add_entities(side, read.ids, read.properties)

        def record(session: Session, _: int) -> dict[str, Any]:
            effects = _declare(session, side, read.properties.types)
            import_records.add(session, staged.source, lease.job.id, effects, place)
            return read.report | {
                side.plural: len(read.ids),
                "stored": len(read.ids),
                f"new{side.plural.title()}": added.new,
                "changed": added.changed,
                "overlap": {side.plural: added.overlap},
            }

        staged.publish(record)


def _declare(
    session: Session, side: Side, types: Mapping[str, PropertyType], **others: Any
) -> Effects:
    new = [name for name in types if name not in session.config.types[side.entity]]
    properties.declare(session, side, types)
    return Effects(entity=side.entity, types=dict(types), declared=new, **others)


def _rating_scale(settings: Feedback, ratings: Array) -> tuple[float, float] | None:
    """The dataset's scale once it has these ratings. Only its lower end may still move."""
    scale = settings.rating_scale
    if not len(ratings) or (scale and scale[0] <= ratings.min() and ratings.max() <= scale[1]):
        return scale
    wider = Feedback().for_ratings(np.r_[ratings, scale or ()]).scale
    if scale and (wider[1] != scale[1] or wider[0] < 0):
        raise InvalidInputError(
            f"The file has ratings from {ratings.min():g} to {ratings.max():g}, but the dataset's "
            f"ratingScale is {scale[0]:g} to {scale[1]:g}. Convert them, or change ratingScale."
        )
    return wider
