"""Cornac's CDL, scored after each epoch. `cdl_speed` runs this in an environment of its own.

It prints a JSON line an epoch: the seconds of training so far, without scoring, and the recall.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.sparse as sp

CUTOFF = 300
SCORED = slice(2000)  # users


def recall(scores: np.ndarray, train: sp.csr_matrix, test: sp.csr_matrix) -> float:
    """Both sides are scored by this, from the scores of the `SCORED` users."""
    train, test = train[SCORED], test[SCORED]
    scores[train.nonzero()] = -np.inf
    top = np.argpartition(-scores, CUTOFF, axis=1)[:, :CUTOFF]
    hits = np.take_along_axis(test.astype(bool).toarray(), top, axis=1).sum(axis=1)
    hidden = np.diff(test.indptr)
    return float((hits[hidden > 0] / hidden[hidden > 0]).mean())


def main(folder: Path, settings: dict) -> None:
    import cornac  # noqa: PLC0415
    import tensorflow.compat.v1 as tf  # noqa: PLC0415
    from cornac.models.cdl import recom_cdl  # noqa: PLC0415

    train, test, words = (sp.load_npz(folder / f"{n}.npz") for n in ("train", "test", "words"))
    users, items = ({n: n for n in range(size)} for size in train.shape)
    data = cornac.data.Dataset(*train.shape, users, items, (*train.nonzero(), train.data), seed=0)
    text = cornac.data.TextModality()
    text.count_matrix = words
    data.add_modalities(item_text=text)

    class ScoredEpochs:
        """Stands in for the progress bar, the only place to see the factors between epochs."""

        def __init__(self, epochs: int, disable: bool) -> None:
            self.epochs = epochs

        def __iter__(self) -> Iterator[int]:
            seconds = 0.0
            for epoch in range(self.epochs):
                started = time.perf_counter()
                yield epoch
                seconds += time.perf_counter() - started
                u, v = tf.get_default_session().run(tf.trainable_variables("CDL_Variable"))
                print(json.dumps([seconds, recall(u[SCORED] @ v.T, train, test)]), flush=True)

        def set_postfix(self, loss: float) -> None:
            pass

    recom_cdl.trange = ScoredEpochs
    cornac.models.CDL(vocab_size=words.shape[1], verbose=False, seed=0, **settings).fit(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
