"""How a CDL fit on CiteULike-a scales from one core to two (the thesis's figure 3.4), beside ALS.

python -m benchmarks.cdl_scaling FOLDER
"""

import argparse
import itertools
import time
from pathlib import Path

import recengine

CORES = [{"threads": 1}, {"threads": 2}, {"processes": 1}, {"processes": 2}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder / "citeulike-a"
    data = recengine.Dataset.read(folder / "interactions.csv.gz").with_items(
        folder / "items.csv.gz"
    )
    recengine.train(data, "cdl", factors=2, depth=0, iterations=1)  # imports, and reads the text

    for algorithm, cores in itertools.product(("als", "cdl"), CORES):
        started = time.perf_counter()
        recengine.train(data, algorithm, factors=200, **cores)
        print(f"{algorithm}, {cores}: {time.perf_counter() - started:.1f} s", flush=True)


if __name__ == "__main__":
    main()
