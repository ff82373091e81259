"""Collaborative deep learning: ALS whose item factors are drawn towards an encoding of content.

Wang, Wang and Yeung 2015; Drdak 2018, section 2.1.2. With x an item's features, x' a masked copy,
and an autoencoder made of `encode` and `decode`, it minimises the `als` objective with the items'
regularisation replaced by

    lambda_v sum over liked items of |factors - encode(x')|^2
        +  lambda_n sum over all items of |x - decode(encode(x'))|^2  +  lambda_w |weights|^2

Each iteration trains the network for an epoch, then solves the items and the users (Algorithm 3).
Unlike in the thesis, the code layer is linear, since factors have either sign; plain ALS runs first,
so that the network has something to learn; and an item that nobody likes is simply its encoding, as
it may only be new.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from recengine.algorithms.als import AlsParams, AlsTrainer, als_memory
from recengine.algorithms.base import Algorithm, Searched
from recengine.algorithms.networks import NetworkParams, needing_torch, torch_memory
from recengine.data.dataset import Dataset
from recengine.features.pipeline import FeatureParams, Pipeline, feature_memory, feature_width
from recengine.parallel.pool import Pool
from recengine.scoring.encoded import Activation, EncodedFactorScorer
from recengine.search.ranges import Interval

_PLAIN_ITERATIONS = 3


class CdlParams(NetworkParams, FeatureParams, AlsParams):
    """`regularization` is lambda_u. The other lambdas are ratios, which carry across datasets."""

    content_pull: Annotated[
        float, Field(ge=0.001, le=10_000), Searched(Interval(low=1, high=12, log=True))
    ] = 4
    """lambda_v, as a multiple of the regularization that `als` would give an average item."""
    reconstruction_weight: Annotated[float, Field(ge=0, le=10_000)] = 0.03
    """lambda_n over lambda_v, with the factors scaled to a mean square length of one."""
    weight_decay: Annotated[
        float, Field(ge=0, le=10_000), Searched(Interval(low=0.05, high=3, log=True))
    ] = 0.3
    """lambda_w over lambda_v, on the same scale."""
    masking: Annotated[float, Field(ge=0, le=0.95), Searched(Interval(low=0, high=0.4))] = 0.1
    """The share of an item's features that is hidden from the network in training."""
    dropout: Annotated[float, Field(ge=0, le=0.95)] = 0
    """The same for the hidden layers' units."""
    depth: Annotated[int, Field(ge=0, le=8), Searched(Interval(low=0, high=1, integer=True))] = 1
    """Hidden layers between the features and the factors. The decoder has as many. With none, the
    network is linear, and the three other settings of hidden layers have nothing to apply to."""
    hidden_size: Annotated[int, Field(ge=1, le=8192)] = 256
    """Units in each hidden layer."""
    activation: Activation = "relu"
    """Of the hidden layers."""
    hash_size: Annotated[int, Field(ge=2, le=2**24)] = 2**15
    """How many columns the tokens are hashed to. Only those in use take memory."""
    min_items: Annotated[int, Field(ge=1)] = 2
    """A token that fewer items have is dropped."""

    def idle(self) -> dict[str, str]:
        of_hidden_layers = () if self.depth else ("hidden_size", "activation", "dropout")
        return dict.fromkeys(of_hidden_layers, "a depth above 0")


class CdlTrainer(AlsTrainer):
    def __init__(self, data: Dataset, params: CdlParams, pool: Pool, seed: int) -> None:
        with needing_torch("cdl"):
            from recengine.neural.cdl import FactorNetwork  # noqa: PLC0415
        self._params = params
        self._pipeline, self._features = Pipeline.fit(data.item_properties, params)
        self._is_cold = data.histories.liked.transposed.lengths == 0

        in_all = params.model_copy(update={"iterations": _PLAIN_ITERATIONS + params.iterations})
        super().__init__(data, in_all, pool, seed)
        self.epochs = params.iterations
        for _ in range(_PLAIN_ITERATIONS):
            super().step()
        self._alternation.anchor_items(params.content_pull)
        factors = self._alternation.item_factors()
        self.network = FactorNetwork(
            self._features, factors, ~self._is_cold, params, pool.cores, seed
        )

    def step(self) -> None:
        self.network.train_epoch(self._alternation.item_factors())
        priors = self.network.predict()
        priors[self._is_cold] = 0
        self._alternation.solve_users()
        self._alternation.solve_items(priors)

    def export(self) -> EncodedFactorScorer:
        weights, intercepts = self.network.export()
        scorer = EncodedFactorScorer(
            **super().export().to_content(),
            pipeline=self._pipeline,
            is_cold=self._is_cold,
            weights=weights,
            intercepts=intercepts,
            activation=self._params.activation,
        )
        cold = np.flatnonzero(self._is_cold)
        return scorer.describing(cold, self._features.take(cold), len(self._is_cold))


def cdl_memory(data: Dataset, params: CdlParams) -> int:
    features = feature_memory(data.item_properties)
    columns = feature_width(data.item_properties, params)
    width = params.hidden_size if params.depth else params.factors
    weights = 2 * (columns + params.depth * width) * width
    copies_of_factors = 4 * 3 * len(data.items) * params.factors
    return als_memory(data, params) + copies_of_factors + features + torch_memory(weights)


CDL = Algorithm(
    name="cdl",
    summary="ALS joined to an autoencoder of the items' content, so it can recommend new items.",
    params=CdlParams,
    trainer=CdlTrainer,
    memory=cdl_memory,
    needs=("item properties",),
    starts_from="als",
)
