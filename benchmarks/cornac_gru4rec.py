"""Cornac's GRU4Rec on one thread. `gru4rec_speed` runs this in an environment of its own.

It reads a task from a folder, writes the scores there, and prints the seconds of training.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np


def main(folder: Path) -> None:
    import cornac  # noqa: PLC0415
    import torch  # noqa: PLC0415

    torch.set_num_threads(1)
    torch.optim.SGD([torch.zeros(1)])  # the first optimizer loads more of torch
    task = json.loads((folder / "task.json").read_text())
    data = cornac.data.SequentialDataset.from_sit(task["clicks"], seed=0)
    started = time.perf_counter()
    model = cornac.models.GRU4Rec(seed=0, **task["settings"]).fit(data)
    print(time.perf_counter() - started)
    model.model.eval()
    questions = [[data.iid_map[item] for item in items] for items in task["questions"]]
    scores = model.score_batch([0] * len(questions), [items[:-1] for items in questions])
    np.savez(folder / "answers", scores=scores, targets=[items[-1] for items in questions])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
