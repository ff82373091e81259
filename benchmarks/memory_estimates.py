"""Each model's estimate of its memory, beside the peak of training it in a new process. Linux only.

python -m benchmarks.memory_estimates FOLDER [--data citeulike-t] [NAME ...]
"""

import argparse
import multiprocessing
import re
import tempfile
from pathlib import Path

import pandas as pd

import recengine
from benchmarks.rating_protocol import read_movielens
from recengine.algorithms.registry import ALGORITHMS


def read(folder: Path, name: str) -> recengine.Dataset:
    if name == "ml-1m":
        options = {"sep": "::", "engine": "python", "encoding": "latin-1", "usecols": [0, 1]}
        titles = pd.read_csv(folder / name / "movies.dat", names=["item", "title"], **options)
        return read_movielens(folder).with_items(titles)
    events = recengine.Dataset.read(folder / name / "p10-train.csv.gz")
    return events.with_items(folder / name / "items.csv.gz")


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 976.6


def measure(path: Path, name: str) -> None:
    algorithm, data = ALGORITHMS[name], recengine.Dataset.load(path)
    params = {"iterations": 1} if "iterations" in algorithm.params.model_fields else {}
    try:
        algorithm.require_data(data)
    except recengine.InvalidInputError:
        return
    data.require_liking()  # as a job does before it asks
    estimate = algorithm.memory(data, algorithm.parse(params).for_data(data)) / 1e6
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("RssAnon")
    recengine.train(data, name, threads=1, **params)
    # Pages of libraries' files are left out: the system counts them as free.
    peak = megabytes("VmHWM") - megabytes("RssFile") - before
    print(f"{name:12} peak {peak:5.0f} MB, estimate {estimate:5.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(ALGORITHMS))
    parser.add_argument("--data", choices=["ml-1m", "citeulike-t"], default="ml-1m")
    arguments = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data")
        read(arguments.folder, arguments.data).save(path)
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["__main__"])
        for name in arguments.names:
            process = context.Process(target=measure, args=(path, name))
            process.start()
            process.join()


if __name__ == "__main__":
    main()
