"""Scoring by a weighted mix of other scorers."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.data.pairs import Pairs
from recengine.data.properties import Properties
from recengine.kernels.blend import add_scaled
from recengine.scoring.base import Scorer
from recengine.scoring.popularity import PopularityScorer
from recengine.scoring.ratings import RatingScorer, RatingSummary


@dataclass(frozen=True, eq=False, kw_only=True)
class BlendScorer(Scorer):
    """Each member's row of scores is divided by its own size, so that the weights are shares."""

    family = "blend"

    members: list[Scorer]
    weights: list[float]
    widths: list[int]
    """How many items each member scores. Those that use content go on to learn of new ones."""

    @property
    def uses_user_properties(self) -> bool:  # type: ignore[override]
        return any(member.uses_user_properties for member in self.members)

    @property
    def uses_content(self) -> bool:  # type: ignore[override]
        return any(member.uses_content for member in self.members)

    def score_items(self, histories: Histories) -> Array:
        sums = self._no_opinions(len(histories))
        for member, weight, width in zip(self.members, self.weights, self.widths, strict=True):
            known = histories
            if width < histories.item_count:
                known = replace(histories.where(histories.items < width), item_count=width)
            _add(member.score_items(known), known.pairs, weight, sums)
        return sums

    def score_similar(self, items: Array) -> Array:
        sums = self._no_opinions(len(items))
        for member, weight, width in zip(self.members, self.weights, self.widths, strict=True):
            if isinstance(member, PopularityScorer):  # best sellers are like nothing in particular
                continue
            known = np.where(items < width, items, 0).astype(np.int32)
            scores = member.score_similar(known)
            scores[items >= width] = -np.inf
            itself = Pairs(np.arange(len(items) + 1), known, np.ones(len(items)), width)
            _add(scores, itself, weight, sums)
        return sums

    def _no_opinions(self, rows: int) -> Array:
        return np.full((rows, max(self.widths)), -np.inf, np.float32)

    def with_items(self, positions: Array, properties: Properties, item_count: int) -> Self:
        members = [member.with_items(positions, properties, item_count) for member in self.members]
        if all(new is old for new, old in zip(members, self.members, strict=True)):
            return self
        widths = [
            item_count if member.uses_content else width
            for member, width in zip(members, self.widths, strict=True)
        ]
        return replace(self, members=members, widths=widths)

    def without_users(self) -> Self:
        return replace(self, members=[member.without_users() for member in self.members])

    def to_content(self) -> dict[str, Any]:
        members = [{"family": each.family, "scorer": each.to_content()} for each in self.members]
        return super().to_content() | {"members": members}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        from recengine.scoring.registry import load_scorer  # noqa: PLC0415  # it lists this class

        members = [load_scorer(each["family"], each["scorer"]) for each in content["members"]]
        return super().from_content(content | {"members": members})


def _add(scores: Array, seen: Pairs, weight: float, sums: Array) -> None:
    add_scaled(np.ascontiguousarray(scores), seen.offsets, seen.columns, weight, sums)


def scaled(scores: Array, seen: Pairs) -> Array:
    """What a member of weight one would add to a blend."""
    sums = np.full_like(scores, -np.inf, order="C")
    _add(scores, seen, 1, sums)
    return sums


@dataclass(frozen=True, eq=False, kw_only=True)
class RatingBlendScorer(BlendScorer, RatingScorer):
    """Of rating models alone. It predicts the weighted mean of their predictions."""

    family = "rating-blend"

    def predict(
        self, histories: Histories, rows: Array, items: Array, times: Array | None = None
    ) -> Array:
        predictions = [each.predict(histories, rows, items, times) for each in self._raters]
        return np.asarray(np.average(predictions, 0, self.weights), np.float32)

    def estimate(self, rated: Histories) -> Array:
        estimates = [member.estimate(rated) for member in self._raters]
        return np.asarray(np.average(estimates, 0, self.weights), np.float32)

    @property
    def _raters(self) -> list[RatingScorer]:
        return [member for member in self.members if isinstance(member, RatingScorer)]


def blend_of(members: list[Scorer], weights: list[float], item_count: int) -> BlendScorer:
    shares = [weight / sum(weights) for weight in weights]
    parts: dict[str, Any] = {"members": members, "weights": shares}
    parts["widths"] = [item_count] * len(members)
    if not all(isinstance(member, RatingScorer) for member in members):
        return BlendScorer(**parts)
    summary = {name: getattr(members[0], name) for name in RatingSummary.__annotations__}
    return RatingBlendScorer(**parts, **summary)
