"""CDAE (Wu et al. 2016): a denoising autoencoder of each user's likes.

With y a user's likes as ones, y' a corrupted copy, and h(y') = W' g(W y' + node + b) + b', it minimises

    sum over users, and their liked and some sampled other items, of loss(y, h(y'))
        +  lambda / 2 (|W|^2 + |W'|^2 + |nodes|^2)

Gaussian noise is added to the likes alone, which keeps the input sparse. The trained user nodes are
not kept: a user's node is fitted to their current likes when they are served.
"""

from typing import Annotated, Literal, Self

import numpy as np
import scipy.sparse as sp
from pydantic import Field, model_validator

from recengine.algorithms.autoencoding import AutoencoderParams, Lesson, network_memory
from recengine.algorithms.base import Algorithm, Searched, Trainer
from recengine.algorithms.networks import needing_torch, rate_by_optimizer
from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.features.matrix import with_values
from recengine.neural.negatives import NegativeSampler
from recengine.parallel.pool import Pool
from recengine.scoring.denoising import DenoisingScorer, Loss, like_matrix
from recengine.search.ranges import Interval

_BYTES_A_BATCH_CELL = 80


class CdaeParams(AutoencoderParams):
    hidden_size: Annotated[
        int, Field(ge=1, le=4096), Searched(Interval(low=32, high=512, log=True, integer=True))
    ] = 128
    """Units in each hidden layer."""
    noise: Literal["dropout", "gaussian"] = "dropout"
    """Whether likes are dropped in training, or have Gaussian noise added."""
    corruption: Annotated[float, Field(ge=0, le=0.95), Searched(Interval(low=0.1, high=0.9))] = 0.5
    """q, the share of likes that is dropped. Gaussian noise has the same variance, q / (1 - q)."""
    loss: Loss = "logistic"
    """Of each liked or drawn item's output."""
    negatives: Annotated[int, Field(ge=1, le=100)] = 3
    """Items drawn for each like. A draw that the user likes is discarded."""
    user_node: bool = True
    """Give each user a vector that is added to the hidden layer. It needs a `depth` of 1."""
    regularization: Annotated[
        float, Field(ge=0, le=1e6), Searched(Interval(low=0.1, high=30, log=True))
    ] = 3
    """lambda, beside the loss summed over all cells."""
    learning_rate: Annotated[float, rate_by_optimizer(adam=0.01, adagrad=0.05, sgd=1)]
    """By default 0.01 for `adam`, 0.05 for `adagrad` and 1 for `sgd`. It falls to zero."""
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 256
    """At most; small data is cut into smaller batches."""
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 15
    """Epochs."""

    @model_validator(mode="after")
    def _check_depth(self) -> Self:
        if self.user_node and self.depth > 1:
            raise ValueError(
                "a user node needs a depth of 1; set user_node to false to stack layers"
            )
        return self

    def idle(self) -> dict[str, str]:
        return {} if self.corruption else {"noise": "a corruption above 0"}


class CdaeTrainer(Trainer):
    def __init__(self, data: Dataset, params: CdaeParams, pool: Pool, seed: int) -> None:
        with needing_torch("cdae"):
            from recengine.neural.collaborative import CollaborativeNetwork  # noqa: PLC0415
        self.epochs, self._params = params.iterations, params
        self._rng = np.random.default_rng(seed)
        self._likes = like_matrix(data.histories.liked).sorted_indices()
        self._sampler = NegativeSampler(data.histories.liked, 0, self._rng)

        # Starting from each item's share of likes among its cells saves the first epochs.
        likes = np.bincount(self._likes.indices, minlength=len(data.items)) + 1
        others = params.negatives * self._likes.nnz * self._sampler.chances + 1
        usual = np.log(likes / others) if params.loss == "logistic" else likes / (likes + others)
        no_side = np.empty((len(data.users), 0), np.float32)
        self.network = CollaborativeNetwork(
            *(self._likes, no_side, params, pool.cores, self._rng),
            loss=params.loss,
            nodes=params.user_node,
            first_output=usual,
        )

    def lesson(self, rows: Array) -> Lesson:
        likes = self._likes[rows]
        offsets = likes.indptr * self._params.negatives
        drawn = self._sampler.draw(offsets[-1])
        times = sp.csr_matrix((np.ones(len(drawn), np.float32), drawn, offsets), likes.shape)
        # Transposing twice sorts each row, and is several times quicker than sorting them.
        times = times.tocsc()
        times.sum_duplicates()
        # A like outweighs any number of draws, so the sign of a sum tells it apart.
        cells = times.tocsr() - likes * np.float32(2 * len(drawn))
        is_liked = cells.data < 0
        targets = with_values(cells, is_liked.astype(np.float32))
        return Lesson(self._corrupted(likes), targets, np.where(is_liked, 1, cells.data))

    def _corrupted(self, likes: sp.csr_matrix) -> sp.csr_matrix:
        share = self._params.corruption
        if share and self._params.noise == "gaussian":
            noise = self._rng.standard_normal(likes.nnz, np.float32)
            return with_values(likes, 1 + noise * np.float32((share / (1 - share)) ** 0.5))
        is_kept = self._rng.random(likes.nnz, np.float32) >= share
        corrupted = with_values(likes, is_kept / np.float32(1 - share)).copy()
        corrupted.eliminate_zeros()
        return corrupted

    def step(self) -> None:
        self.network.train_epoch(self.lesson)

    def export(self) -> DenoisingScorer:
        params = self._params
        return DenoisingScorer(
            layers=self.network.export(),
            draws=(params.negatives * self._sampler.chances).astype(np.float32),
            loss=params.loss,
            node_penalty=params.regularization if params.user_node else None,
        )


def cdae_memory(data: Dataset, params: CdaeParams) -> int:
    share_in_batch = min(1, params.batch_size / max(len(data.users), 1))
    cells = int(share_in_batch * data.event_count * (1 + params.negatives))
    return network_memory(data, params, len(data.items)) + _BYTES_A_BATCH_CELL * cells


CDAE = Algorithm(
    name="cdae",
    summary="A denoising autoencoder of each user's likes.",
    params=CdaeParams,
    trainer=CdaeTrainer,
    memory=cdae_memory,
)
