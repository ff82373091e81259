"""A weighted hybrid (Burke 2002; Drdak 2018, section 1.1.1.1.4).

Each member is trained on its own. For a user, an item scores the sum over the members of

    weight * the member's score of the item / the size of the member's best scores for that user

Models of different kinds err on different items, so their mix usually beats each of them.
"""

from typing import Annotated, Any, Self

from pydantic import Field, WithJsonSchema, model_validator

from recengine.algorithms.base import Algorithm, Need, Params, Trainer
from recengine.data.dataset import Dataset
from recengine.options import Options
from recengine.parallel.pool import Pool
from recengine.scoring.blend import BlendScorer, blend_of

MOST_MEMBERS = 8


class Member(Options):
    algorithm: str
    params: dict[str, Any] = {}
    weight: Annotated[float, Field(ge=1e-6, le=1e6)] = 1
    """Only the ratios of the weights matter."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.algorithm == BLEND.name:
            raise ValueError("a blend cannot be a member; list its own members instead")
        self.kind.parse_recipe(self.params)
        return self

    @property
    def kind(self) -> Algorithm[Any]:
        from recengine.algorithms.registry import find_algorithm  # noqa: PLC0415  # it lists BLEND

        return find_algorithm(self.algorithm)

    @property
    def parsed(self) -> Params:
        params: Params = self.kind.parse(self.params)
        return params


# Spelt out in place, since each parameter's schema is listed apart from the whole.
_Listed = Annotated[Member, WithJsonSchema(Member.model_json_schema())]


def _usual_members() -> list[Member]:
    return [Member(algorithm="als"), Member(algorithm="rp3beta")]


class BlendParams(Params):
    members: Annotated[
        list[_Listed], Field(min_length=1, max_length=MOST_MEMBERS, default_factory=_usual_members)
    ]
    """Each has an `algorithm`, its `params` and a `weight`. By default `als` and `rp3beta`."""

    def needs(self) -> tuple[Need, ...]:
        needs = (need for each in self.members for need in each.kind.needs + each.parsed.needs())
        return tuple(dict.fromkeys(needs))

    def for_data(self, data: Dataset) -> Self:
        members = []
        for member in self.members:
            member.kind.require_data(data, member.parsed)
            params = member.parsed.for_data(data).model_dump()
            members.append(member.model_copy(update={"params": params}))
        return self.model_copy(update={"members": members})


class BlendTrainer(Trainer):
    def __init__(self, data: Dataset, params: BlendParams, pool: Pool, seed: int) -> None:
        self._weights = [member.weight for member in params.members]
        self._item_count = len(data.items)
        self._trainers = [
            member.kind.trainer(data, member.parsed, pool, seed) for member in params.members
        ]
        self.epochs = sum(trainer.epochs for trainer in self._trainers)
        self._turns = (trainer for trainer in self._trainers for _ in range(trainer.epochs))

    def step(self) -> None:
        next(self._turns).step()

    def export(self) -> BlendScorer:
        """Only after the last step."""
        members = [trainer.export() for trainer in self._trainers]
        return blend_of(members, self._weights, self._item_count)


BLEND = Algorithm(
    name="blend",
    summary="A weighted mix of other models. The strategy auto chooses its members and weights.",
    params=BlendParams,
    trainer=BlendTrainer,
    memory=lambda data, params: sum(each.kind.memory(data, each.parsed) for each in params.members),
    uses=("item properties", "user properties"),
)
