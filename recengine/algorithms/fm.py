"""Factorization machines of degree two, over ids and the properties of items and users.

Rendle 2010 and 2012; Drdak 2018, section 1.2.1.3. With x the features of a user and an item,

    score = w0 + sum of w_j x_j + sum over pairs j < l of (v_j . v_l) x_j x_l

where the pairs sum to (|sum of v_j x_j|^2 - sum of |v_j x_j|^2) / 2, which takes linear time.

The `rating` loss is the squared error. The weights of a user's id are solved again from their ratings
whenever they are served. The `ranking` loss is a softmax over a liked item and sampled others, which
with one other is BPR. It knows a user by the ids of the items that they like, and not by their own.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recengine.algorithms.base import Algorithm, Need, Searched, Trainer
from recengine.data.dataset import Dataset
from recengine.features.pipeline import FeatureParams, feature_memory, feature_width
from recengine.parallel.pool import Pool
from recengine.search.ranges import Interval, Range

_ITERATIONS = {"sgd": 20, "als": 20, "mcmc": 100}


def _by_loss(ranking: Any, rating: Any, **limits: Any) -> Any:
    defaults = {"ranking": ranking, "rating": rating}
    return Field(default_factory=lambda chosen: defaults[chosen["loss"]], **limits)


class FmParams(FeatureParams):
    loss: Literal["ranking", "rating"] = "ranking"
    """`ranking` learns from any events, and `rating` predicts ratings."""
    solver: Annotated[Literal["sgd", "als", "mcmc"], _by_loss("sgd", "mcmc")]
    """`ranking` has only `sgd`. For `rating` the default is `mcmc`, which finds its own penalties."""
    factors: Annotated[
        int,
        _by_loss(64, 32, ge=1, le=1024),
        Searched(Interval(low=8, high=128, log=True, integer=True)),
    ]
    """By default 64 for `ranking` and 32 for `rating`."""
    regularization: Annotated[float, _by_loss(0.3, 1.2, ge=0.001, le=1e6)]
    """Of `sgd` and `als`: a vector's penalty is this times the root of its number of examples."""
    property_regularization: Annotated[float, Field(ge=0.001, le=1e6)] = 1
    """Of `sgd` and `als`: what multiplies that penalty for a feature of the properties."""
    learning_rate: Annotated[float, _by_loss(1.0, 0.3, gt=0, le=100)]
    """Of `sgd`, with Adagrad's scale for each feature. It falls to zero over the training."""
    negatives: Annotated[int, Field(ge=1, le=1000)] = 4
    """Of `ranking`: how many items are drawn to stand against each like."""
    use_properties: bool = True
    """Without them, or if there are none, only ids are features."""
    hash_size: Annotated[int, Field(ge=2, le=2**24)] = 2**15
    """How many columns the tokens are hashed to. Only those in use take memory."""
    min_items: Annotated[int, Field(ge=1)] = 2
    """A token that fewer items, or users, have is dropped."""
    iterations: Annotated[
        int, Field(ge=1, le=10_000, default_factory=lambda chosen: _ITERATIONS[chosen["solver"]])
    ]
    """By default 100 for `mcmc`, and 20 for the others."""

    @model_validator(mode="after")
    def _check_solver(self) -> Self:
        if self.loss == "ranking" and self.solver != "sgd":
            raise ValueError(f"the solver {self.solver!r} fits ratings only; set loss to 'rating'")
        return self

    def needs(self) -> tuple[Need, ...]:
        return ("ratings",) if self.loss == "rating" else ()

    def idle(self) -> dict[str, str]:
        idle = {} if self.solver == "sgd" else {"learning_rate": "the solver 'sgd'"}
        if self.solver == "mcmc":
            idle |= dict.fromkeys(
                ["regularization", "property_regularization"], "the solver 'sgd' or 'als'"
            )
        if not self.use_properties:
            of_properties = ["property_regularization", *FeatureParams.model_fields]
            idle |= dict.fromkeys(of_properties, "use_properties")
        return idle | ({} if self.loss == "ranking" else {"negatives": "the loss 'ranking'"})

    @classmethod
    def search_ranges(cls, fixed: Mapping[str, Any], data: Dataset | None) -> dict[str, Range]:
        """Around the defaults of the loss, and only of what the solver uses."""
        params, ranges = cls.parse(fixed), super().search_ranges(fixed, data)
        ratios: dict[str, float] = {} if params.solver == "mcmc" else {"regularization": 5}
        if params.solver == "sgd":
            ratios["learning_rate"] = 4
        if not params.use_properties:
            ranges = {"factors": ranges["factors"]}
        elif ratios and data and (data.item_properties.types or data.user_properties.types):
            ratios["property_regularization"] = 10
        for name, ratio in ratios.items():
            if name not in fixed:
                middle = getattr(params, name)
                ranges[name] = Interval(low=middle / ratio, high=middle * ratio, log=True)
        return ranges


def _trainer(data: Dataset, params: FmParams, pool: Pool, seed: int) -> Trainer:
    from recengine.factorization import fm  # noqa: PLC0415

    if params.loss == "ranking":
        return fm.RankingTrainer(data, params, seed)
    return (fm.SamplingTrainer if params.solver == "mcmc" else fm.RatingTrainer)(data, params, seed)


def _memory(data: Dataset, params: FmParams) -> int:
    described = (data.item_properties, data.user_properties) if params.use_properties else ()
    columns = sum(feature_width(properties, params) for properties in described)
    rows = len(data.users) + 2 * len(data.items) + columns
    return (
        4 * 4 * rows * (params.factors + 16)
        + feature_memory(*described, copies=3)
        + 60 * data.event_count
    )


FM = Algorithm(
    name="fm",
    summary="A factorization machine over ids and any properties, for ranking or for ratings.",
    params=FmParams,
    trainer=_trainer,
    memory=_memory,
    uses=("item properties", "user properties"),
    predicts_ratings={"loss": "rating"},
)
