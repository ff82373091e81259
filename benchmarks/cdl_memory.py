"""The peak memory of one CDL epoch on a generated catalogue of the thesis's largest size.

python -m benchmarks.cdl_memory
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import recengine
from benchmarks.als_fits import in_fresh_process
from benchmarks.matrices import likes
from recengine.data.properties import Properties
from recengine.data.vocabulary import Vocabulary

USERS, EVENTS = 200_000, 3_000_000
VOCABULARY, WORDS_AN_ITEM, TAGS, TAGS_AN_ITEM = 200_000, 60, 5_000, 4


def generate(path: Path, items: int) -> None:
    rng = np.random.default_rng(0)

    def zipf(choices: int, count: int) -> np.ndarray:
        return (choices ** rng.random(count)).astype(np.int32) - 1

    def lists(choices: int, length: int) -> pa.Array:
        letters = rng.integers(ord("a"), ord("z") + 1, (choices, 7), np.uint8)
        words = pa.array(letters.view("S7").ravel()).cast(pa.string())
        drawn = words.take(zipf(choices, items * length))
        return pa.ListArray.from_arrays(np.arange(items + 1) * length, drawn)

    columns = {
        "text": pc.binary_join(lists(VOCABULARY, WORDS_AN_ITEM), " "),
        "tags": lists(TAGS, TAGS_AN_ITEM),
        "price": pa.array(rng.lognormal(3, 1, items)),
    }
    properties = Properties(items, {"text": "string", "tags": "set", "price": "double"}, columns)
    matrix = likes(rng.integers(USERS, size=EVENTS), zipf(items, EVENTS), (USERS, items))
    data = recengine.Dataset.from_matrix(matrix)
    data.with_item_properties(Vocabulary.numbered(items), properties).save(path)


def peak_gigabytes() -> float:
    """From Linux's own record, which unlike getrusage leaves out the parent process's peak."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e9


def measure(path: Path, factors: int) -> str:
    data = recengine.Dataset.load(path)
    started = time.perf_counter()
    model = recengine.train(data, "cdl", factors=factors, iterations=1)
    report = f"one epoch in {time.perf_counter() - started:.0f} s, peak {peak_gigabytes():.2f} GB"

    started = time.perf_counter()
    model.with_items(Vocabulary(["new"]), data.item_properties.take(np.array([0])))
    return f"{report}; adding an item takes {time.perf_counter() - started:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=450_000)
    parser.add_argument("--factors", type=int, default=80)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "dataset"
        generate(path, options.items)
        print(f"{options.items:,} items: {in_fresh_process(measure, path, options.factors)}")


if __name__ == "__main__":
    main()
