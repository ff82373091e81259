"""GRU4Rec on rsc15-100k: each click of a test session is predicted from those before it.

Repeats are allowed, and a tie counts against the model. Parameters are chosen on the latest training
sessions. The test sessions are scored once.

python -m benchmarks.gru4rec_accuracy FOLDER
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

import recengine
from recengine.algorithms.gru4rec import USUAL_GAP
from recengine.data.feedback import Feedback
from recengine.data.histories import Histories
from recengine.data.sessions import Sessions

CUTOFF = 20
VALIDATION_SHARE = 0.15
CANDIDATES: list[dict[str, Any]] = [{"loss": loss} for loss in ("bpr-max", "cross-entropy", "top1")]


@dataclass(frozen=True)
class Exam:
    train: pd.DataFrame
    held_out: pd.DataFrame

    @classmethod
    def test(cls, folder: Path) -> Self:
        paths = (folder / "rsc15-100k" / f"{part}.tsv.gz" for part in ("train", "test"))
        return cls(
            *(pd.read_csv(path, sep="\t").sort_values(["SessionId", "Time"]) for path in paths)
        )

    @classmethod
    def validation(cls, folder: Path) -> Self:
        clicks = cls.test(folder).train
        ends = clicks.groupby("SessionId").Time.transform("max")
        is_late = ends > ends.quantile(1 - VALIDATION_SHARE)
        train, late = clicks[~is_late], clicks[is_late]
        return cls(train, late[late.ItemId.isin(train.ItemId)])

    def dataset(self) -> recengine.Dataset:
        columns = {"SessionId": "session", "ItemId": "item", "Time": "timestamp"}
        return recengine.Dataset.from_frame(self.train.rename(columns=columns))

    def questions(self) -> list[np.ndarray]:
        """The item ids of a session up to and including each click but its first."""
        sessions = (items.to_numpy() for _, items in self.held_out.groupby("SessionId").ItemId)
        return [items[:end] for items in sessions for end in range(2, len(items) + 1)]

    def grade(self, model: recengine.Model) -> tuple[float, float]:
        questions = [model.items.find(list(map(str, ids))) for ids in self.questions()]
        offsets = np.cumsum([0, *(len(items) - 1 for items in questions)])
        shown = np.concatenate([items[:-1] for items in questions])
        histories = Histories.from_sorted(offsets, len(model.items), Feedback(), items=shown)
        return recall_and_mrr(model.scorer.score_items(histories), [q[-1] for q in questions])

    def measure(self, **params: Any) -> tuple[float, float]:
        return self.grade(recengine.train(self.dataset(), "gru4rec", threads=1, **params))

    def measure_transitions(self) -> tuple[float, float]:
        """The baseline: how often each item followed the last click, with popularity for ties."""
        data = self.dataset()
        clicks, followers, _ = Sessions.of(data.histories, USUAL_GAP).transitions()
        counts = np.zeros((len(data.items), len(data.items)), np.float32)
        np.add.at(counts, (clicks, followers), 1)
        counts += counts.sum(axis=0) / len(clicks)
        pairs = np.array([data.items.find(list(map(str, ids[-2:]))) for ids in self.questions()])
        return recall_and_mrr(counts[pairs[:, 0]], pairs[:, 1].tolist())


def recall_and_mrr(scores: np.ndarray, targets: list[int]) -> tuple[float, float]:
    assert min(targets) >= 0
    ranks = (scores >= scores[np.arange(len(scores)), targets, None]).sum(axis=1)
    return float((ranks <= CUTOFF).mean()), float(((ranks <= CUTOFF) / ranks).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    validation, results = Exam.validation(folder), []
    for params in CANDIDATES:
        recall, mrr = validation.measure(**params)
        print(f"validation {recall:.4f} / {mrr:.4f}  {params}", flush=True)
        results.append((recall + mrr, params))
    params = max(results, key=lambda result: result[0])[1]
    test = Exam.test(folder)
    for name, (recall, mrr) in (
        ("transitions", test.measure_transitions()),
        (params, test.measure(**params)),
    ):
        print(f"test recall@{CUTOFF} {recall:.4f}, MRR@{CUTOFF} {mrr:.4f}  {name}")


if __name__ == "__main__":
    main()
