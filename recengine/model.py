"""A trained model: a scorer, the ids that it speaks of, and how it was made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from recengine.arrays import Array
from recengine.bundles import read_bundle, write_bundle
from recengine.data.feedback import Feedback
from recengine.data.histories import Histories
from recengine.data.properties import Properties
from recengine.data.vocabulary import Vocabulary
from recengine.errors import InvalidInputError, unknown_name
from recengine.parallel.pool import Pool, single_threaded_blas
from recengine.scoring.base import Scorer
from recengine.scoring.factors import FactorScorer
from recengine.scoring.ranking import Ranking, rank
from recengine.scoring.ratings import RatingScorer
from recengine.scoring.registry import load_scorer

_SCORES_A_BLOCK = 1 << 21
_BLOCK_ROWS = (48, 512)  # fewer rows waste the matrix product; more leave threads idle


@dataclass(frozen=True, eq=False)
class Model:
    algorithm: str
    params: dict[str, Any]
    scorer: Scorer
    items: Vocabulary
    popularity: Array
    """Fills the lists that the scorer leaves short."""
    users: Vocabulary
    histories: Histories
    """Of `users`, as training saw them."""

    def __repr__(self) -> str:
        return f"Model({self.algorithm!r}, {self.params})"

    def recommend(
        self, users: Sequence[str], count: int = 10, exclude_seen: bool = True
    ) -> list[list[str]]:
        """A list of item ids for each user. Unknown users get the most popular items."""
        histories = self.histories.take(self.users.find(_ids(users, "users")))
        return self._ids_of(self.rank(histories, count, exclude_seen))

    def predict(self, users: Sequence[str], items: Sequence[str]) -> list[float]:
        """The rating that each user would give the item beside it. Either may be unknown."""
        if len(users := _ids(users, "users")) != len(items := _ids(items, "items")):
            raise InvalidInputError(
                f"Give an item for each user: there are {len(users):,} users and {len(items):,} items."
            )
        distinct, rows = np.unique(self.users.find(users), return_inverse=True)
        asked = self.histories.take(distinct), rows, self.items.find(items)
        predictions: list[float] = self.rating_scorer.predict(*asked).tolist()
        return predictions

    @property
    def predicts_ratings(self) -> bool:
        return isinstance(self.scorer, RatingScorer)

    @property
    def rating_scorer(self) -> RatingScorer:
        if not isinstance(self.scorer, RatingScorer):
            raise InvalidInputError(
                f"This {self.algorithm} model ranks items and predicts no ratings. "
                "Train a rating model, such as biased-mf."
            )
        return self.scorer

    def recommend_from(
        self, liked: Sequence[str], count: int = 10, properties: Mapping[str, Any] | None = None
    ) -> list[str]:
        """For someone who liked these items in this order, whether or not training saw them.

        `properties` describe them, to a model that learnt from users' properties.
        """
        items = self.items.find(_ids(liked, "liked"))
        items = items[items >= 0]
        offsets = np.array([0, len(items)])
        history = Histories.from_sorted(offsets, len(self.items), Feedback(), items=items)
        if properties:
            history = history.with_properties(self._describe_user(properties))
        return self._ids_of(self.rank(history, count))[0]

    def _describe_user(self, values: Mapping[str, Any]) -> Properties:
        if (known := self.histories.properties) is None:
            raise InvalidInputError(f"This {self.algorithm} model uses no user properties.")
        for name in values.keys() - known.types:
            raise unknown_name("user property", name, known.types)
        try:
            return Properties.from_rows(known.types, [values])
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            raise InvalidInputError(
                f"The properties must have these types: {known.types}."
            ) from None

    def similar(self, item: str, count: int = 10) -> list[str]:
        position = self.items.find([str(item)])
        if position[0] < 0:
            raise InvalidInputError(f"The model knows no item {item!r}.")
        others = np.arange(len(self.items)) != position
        scores = self.scorer.score_similar(position)
        return self._ids_of(rank(scores, self.popularity, _checked(count), allowed=others))[0]

    def rank(
        self,
        histories: Histories,
        count: int,
        exclude_seen: bool = True,
        pool: Pool | None = None,
        allowed: Array | None = None,
    ) -> Ranking:
        """A list for each history, whose items are numbered as in `items`, as is the mask `allowed`."""
        size = block_rows(len(self.items))

        def rank_block(start: int) -> Ranking:
            block = histories.slice(start, start + size)
            excluded = block.pairs if exclude_seen else None
            scores = self.scorer.score_items(block)
            return rank(scores, self.popularity, _checked(count), excluded, allowed)

        with single_threaded_blas():
            blocks = (pool or Pool()).map(rank_block, range(0, max(len(histories), 1), size))
        return Ranking(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))

    @property
    def uses_content(self) -> bool:
        """Whether `with_items` can make new items recommendable."""
        return self.scorer.uses_content

    def with_items(self, ids: Vocabulary, properties: Properties) -> Self:
        """The same model, able to recommend these items; `properties` has a row for each id.

        Unknown ids are appended to `items`. They, and known items that nobody liked in training,
        are described by these properties. A model that uses no content stays as it is.
        """
        if len(properties) != len(ids):
            raise InvalidInputError(f"Give a row of properties for each of the {len(ids):,} ids.")
        if not self.uses_content:
            return self
        positions = self.items.find_all(ids).copy()
        is_new = positions < 0
        count = len(self.items) + int(is_new.sum())
        positions[is_new] = np.arange(len(self.items), count)
        scorer = self.scorer.with_items(positions, properties, count)
        if not is_new.any():
            return replace(self, scorer=scorer)
        return replace(
            self,
            scorer=scorer,
            items=Vocabulary(pa.concat_arrays([self.items.ids, ids.ids.filter(is_new)])),
            popularity=np.pad(self.popularity, (0, count - len(self.items))),
            histories=replace(self.histories, item_count=count),
        )

    @property
    def item_factors(self) -> Array:
        return self._factor_scorer.item_factors

    @property
    def item_biases(self) -> Array:
        return self._factor_scorer.item_biases

    @property
    def user_factors(self) -> Array:
        return self._user_vectors[:, : self._factor_scorer.factors]

    @property
    def user_biases(self) -> Array:
        biases: Array = self._user_vectors[:, self._factor_scorer.factors :][:, :1].sum(axis=1)
        return biases

    @property
    def _factor_scorer(self) -> FactorScorer:
        if not isinstance(self.scorer, FactorScorer):
            raise AttributeError(f"A {self.algorithm!r} model has no factors.")
        return self.scorer

    @property
    def _user_vectors(self) -> Array:
        if (vectors := self._factor_scorer.user_vectors) is None:
            raise AttributeError("This model was stored without its users.")
        return vectors

    def _ids_of(self, ranking: Ranking) -> list[list[str]]:
        found = ranking.items >= 0
        ids = iter(self.items.at(ranking.items[found]))
        return [[next(ids) for _ in range(length)] for length in found.sum(axis=1)]

    def without_users(self) -> Self:
        """For a service, which has everyone's current history and must be able to forget a user."""
        nobody = self.histories.slice(0, 0)
        scorer = self.scorer.without_users()
        return replace(self, scorer=scorer, users=Vocabulary([]), histories=nobody)

    def save(self, path: str | PathLike[str]) -> None:
        content = {
            "algorithm": self.algorithm,
            "params": self.params,
            "family": self.scorer.family,
            "scorer": self.scorer.to_content(),
            "items": self.items.ids,
            "popularity": self.popularity,
            "users": self.users.ids,
            "histories": self.histories.to_content(),
        }
        write_bundle(Path(path), "model", content)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        content = read_bundle(Path(path), "model")
        return cls(
            content["algorithm"],
            content["params"],
            load_scorer(content["family"], content["scorer"]),
            Vocabulary(content["items"]),
            content["popularity"],
            Vocabulary(content["users"]),
            Histories.from_content(content["histories"]),
        )


def block_rows(item_count: int) -> int:
    """How many histories to score at once."""
    return int(np.clip(_SCORES_A_BLOCK // max(item_count, 1), *_BLOCK_ROWS))


def _ids(ids: Sequence[str], name: str) -> list[str]:
    if isinstance(ids, str):
        raise InvalidInputError(f"{name} must be a list of ids, such as [{ids!r}].")
    return [str(id_) for id_ in ids]


def _checked(count: int) -> int:
    if count < 1:
        raise InvalidInputError("count must be at least 1.")
    return count
