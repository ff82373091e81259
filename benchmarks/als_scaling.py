"""How a whole ALS fit scales with threads, processes and factors, and what compiling costs.

python -m benchmarks.als_scaling FOLDER thesis
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from benchmarks.als_fits import fit_recengine, in_fresh_process, warm_up
from benchmarks.matrices import NAMES, load_matrix

CORES = [{"threads": 1}, {"threads": 2}, {"processes": 1}, {"processes": 2}]
FACTORS = [16, 32, 64, 128, 256]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("matrix", choices=NAMES)
    parser.add_argument("--iterations", type=int, default=4)
    options = parser.parse_args()
    matrix = load_matrix(options.matrix, options.folder)
    warm_up(fit_recengine)

    settings = [(80, cores) for cores in CORES] + [(n, {"threads": 2}) for n in FACTORS]
    for factors, cores in settings:
        started = time.perf_counter()
        fit_recengine(matrix, factors, options.iterations, **cores)
        print(f"{factors:3} factors, {cores}: {time.perf_counter() - started:.2f} s", flush=True)

    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["NUMBA_CACHE_DIR"] = empty_cache
        for state in ("compiling the kernels", "with cached kernels"):
            print(
                f"Import and a tiny fit, {state}: {in_fresh_process(warm_up, fit_recengine):.1f} s"
            )


if __name__ == "__main__":
    main()
