"""The immutable input of training, evaluation and tuning."""

from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from recengine.bundles import read_bundle, write_bundle
from recengine.data.catalogue import Catalogue, CatalogueOptions, Entity, read_catalogue
from recengine.data.events import Events, read_events
from recengine.data.feedback import Feedback, Kind
from recengine.data.findings import warn_of
from recengine.data.histories import Histories
from recengine.data.properties import Properties
from recengine.data.sources import FrameSource, ReadOptions, open_source
from recengine.data.vocabulary import Vocabulary
from recengine.errors import InvalidInputError


@dataclass(frozen=True, eq=False)
class Dataset:
    """Who did what with which item. `histories` has a row for each of `users`.

    The properties have a row for each of `items` and `users`, either of which may have no events.
    `histories` carries the users' too, which is how they reach a scorer.

    >>> data = Dataset.from_frame({"user": ["ann", "ann", "bo"], "item": ["tea", "jam", "tea"]})
    >>> len(data.users), len(data.items), data.event_count
    (2, 2, 3)
    >>> data.reports["interactions"]["columns"]
    {'user': 'user', 'item': 'item'}
    """

    users: Vocabulary
    items: Vocabulary
    histories: Histories
    item_properties: Properties = field(default_factory=Properties.empty)
    user_properties: Properties = field(default_factory=Properties.empty)
    reports: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    """How the `interactions`, `items` and `users` were read, if from a table. Not saved."""

    def __post_init__(self) -> None:
        for name, ids in (("item_properties", self.items), ("user_properties", self.users)):
            properties = getattr(self, name)
            if not properties.types:
                object.__setattr__(self, name, Properties.empty(len(ids)))
            elif len(properties) != len(ids):
                raise InvalidInputError(
                    f"{name} has {len(properties):,} rows, and needs one for each of {len(ids):,} ids."
                )
        known = self.user_properties if self.user_properties.types else None
        object.__setattr__(self, "histories", self.histories.with_properties(known))

    @classmethod
    def from_matrix(cls, matrix: Any) -> Self:
        """From users x items counts, sparse or dense. The ids are the indices, as text."""
        rows = sp.csr_matrix(matrix, dtype=np.float32, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        least, most = rows.data.min(initial=1), rows.data.max(initial=1)
        if not 0 <= least <= most < np.inf:
            raise InvalidInputError(
                "The matrix must hold finite counts that are not negative. "
                "For ratings, use Dataset.from_frame with a 'rating' column."
            )
        user_count, item_count = rows.shape
        counts = {} if least == most else {"values": rows.data}  # ones need no memory
        histories = Histories.from_sorted(
            rows.indptr, item_count, Feedback(), items=rows.indices, **counts
        )
        return cls(Vocabulary.numbered(user_count), Vocabulary.numbered(item_count), histories)

    @classmethod
    def from_frame(cls, frame: Any, **options: Any) -> Self:
        """From a pandas, Polars or Arrow table, or a dict of columns, with one event a row.

        The options are those of `ReadOptions`, such as `user_column="buyer"`.
        """
        return cls.from_events(read_events(FrameSource(frame, ReadOptions.parse(options))))

    @classmethod
    def read(cls, path: str | PathLike[str], **options: Any) -> Self:
        """From a CSV, JSON, Parquet or xlsx file, packed or not, with the options of `from_frame`."""
        return cls.from_events(read_events(open_source(Path(path), ReadOptions.parse(options))))

    @classmethod
    def from_events(cls, events: Events, feedback: Feedback | None = None) -> Self:
        columns = events.columns
        ratings = columns["values"][columns["kinds"] == Kind.RATING]
        feedback = (feedback or Feedback()).for_ratings(ratings)
        shape = len(events.user_ids), len(events.item_ids)
        histories = Histories.from_events(events.users, shape, feedback, **columns)
        warn_of(events.report)
        ids, reports = (events.user_ids, events.item_ids), {"interactions": events.report}
        return cls(*ids, histories, events.item_properties, reports=reports)

    @property
    def event_count(self) -> int:
        return len(self.histories.items)

    def with_feedback(self, **changes: Any) -> Self:
        """The same events read another way, such as `rating_threshold=1` to like every rating."""
        feedback = Feedback.parse(self.histories.feedback.model_dump(by_alias=False) | changes)
        return replace(self, histories=replace(self.histories, feedback=feedback))

    def with_items(self, catalogue: Any, **options: Any) -> Self:
        """With the properties in a file or table that has one item a row. Unseen ids are added.

        The options are those of `CatalogueOptions`, such as `types={"price": "double"}`.

        >>> data = Dataset.from_frame({"user": ["ann"], "item": ["tea"]})
        >>> data = data.with_items({"item": ["jam", "tea"], "price": [4.5, 3.0]})
        >>> data.items.at(np.arange(2)), data.item_properties.to_rows()
        (['tea', 'jam'], [{'price': 3.0}, {'price': 4.5}])
        """
        read = _read_catalogue(catalogue, "item", options)
        data = self.with_item_properties(read.ids, read.properties)
        return replace(data, reports=self.reports | {"items": read.report})

    def with_users(self, catalogue: Any, **options: Any) -> Self:
        """As `with_items`, for users."""
        read = _read_catalogue(catalogue, "user", options)
        data = self.with_user_properties(read.ids, read.properties)
        return replace(data, reports=self.reports | {"users": read.report})

    def with_item_properties(self, ids: Vocabulary, properties: Properties) -> Self:
        """With a row of `properties` for each of `ids`. Unknown ids become items without events."""
        items, item_properties = _joined(self.items, self.item_properties, ids, properties)
        histories = replace(self.histories, item_count=len(items))
        return replace(self, items=items, histories=histories, item_properties=item_properties)

    def with_user_properties(self, ids: Vocabulary, properties: Properties) -> Self:
        users, user_properties = _joined(self.users, self.user_properties, ids, properties)
        offsets = np.pad(self.histories.offsets, (0, len(users) - len(self.users)), mode="edge")
        histories = replace(self.histories, offsets=offsets)
        return replace(self, users=users, histories=histories, user_properties=user_properties)

    def where(self, keep: np.ndarray) -> Self:
        """The same users and items, with only the marked events."""
        return replace(self, histories=self.histories.where(keep))

    def require_liking(self) -> None:
        if not self.event_count:
            raise InvalidInputError("There are no interactions to learn from. Import some first.")
        if not len(self.histories.liked.columns):
            raise InvalidInputError(
                f"None of the {self.event_count:,} interactions carries a positive signal: each is a "
                f"rating below the threshold of {self.histories.feedback.threshold:g}, or has a "
                "value or weight of zero. Add other events, or change ratingThreshold."
            )

    def save(self, path: str | PathLike[str]) -> None:
        content = {
            "users": self.users.ids,
            "items": self.items.ids,
            "histories": self.histories.with_properties(None).to_content(),
            "item_properties": self.item_properties.to_content(),
            "user_properties": self.user_properties.to_content(),
        }
        write_bundle(Path(path), "dataset", content)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Map a saved dataset into memory, without copying it."""
        content = read_bundle(Path(path), "dataset")
        return cls(
            Vocabulary(content["users"]),
            Vocabulary(content["items"]),
            Histories.from_content(content["histories"]),
            Properties.from_content(content["item_properties"]),
            Properties.from_content(content["user_properties"]),
        )


def _read_catalogue(table: Any, entity: Entity, options: dict[str, Any]) -> Catalogue:
    parsed = CatalogueOptions.parse(options)
    is_file = isinstance(table, str | PathLike)
    source = open_source(Path(table), parsed) if is_file else FrameSource(table, parsed)
    catalogue = read_catalogue(source, entity)
    warn_of(catalogue.report)
    return catalogue


def _joined(
    known: Vocabulary, old: Properties, ids: Vocabulary, new: Properties
) -> tuple[Vocabulary, Properties]:
    """A new property replaces an old one of the same name, whose values fill its gaps."""
    union = Vocabulary(pa.concat_arrays([known.ids, ids.ids]).unique())
    old, new = old.take(known.find_all(union)), new.take(ids.find_all(union))
    types, columns = old.types | new.types, old.columns | new.columns
    for name in old.types.keys() & new.types.keys():
        sides = [new.columns[name], old.columns[name]]
        if {old.types[name], new.types[name]} == {"int", "double"}:
            types[name], sides = "double", [side.cast(pa.float64(), safe=False) for side in sides]
        elif old.types[name] != new.types[name]:
            continue
        columns[name] = pc.coalesce(*sides)
    return union, Properties(len(union), types, columns)
