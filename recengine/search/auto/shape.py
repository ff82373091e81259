"""The figures of a dataset from which priors and costs are worked out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recengine.data.dataset import Dataset


@dataclass(frozen=True)
class Shape:
    users: int
    """Those with events, as with `items`."""
    items: int
    events: int
    item_pairs: float
    """The sum of the squares of the users' numbers of events."""
    catalogue: int
    content_bytes: int

    @classmethod
    def of(cls, data: Dataset) -> Self:
        lengths = np.diff(data.histories.offsets)
        # Repeated events add no pairs beyond those of the whole catalogue.
        distinct = np.minimum(lengths, len(data.items)).astype(float)
        return cls(
            users=max(1, int(np.count_nonzero(lengths))),
            items=max(1, int(np.count_nonzero(np.bincount(data.histories.items)))),
            events=max(1, data.event_count),
            item_pairs=float(np.square(distinct).sum()),
            catalogue=len(data.items),
            content_bytes=sum(column.nbytes for column in data.item_properties.columns.values()),
        )

    @property
    def per_user(self) -> float:
        return self.events / self.users

    @property
    def per_item(self) -> float:
        return self.events / self.items

    @property
    def list_seconds(self) -> float:
        """About what one list of a typical model takes, in a batch on one core."""
        return 2e-9 * self.catalogue + 4e-7 * self.per_user + 2e-6
