"""How a whole ALS fit scales with events, threads, processes and factors.

python -m benchmarks.als_scaling
"""

import time

import scipy.sparse as sp

from benchmarks.als_fits import fit_recengine, warm_up
from benchmarks.generate_matrices import SIZES, generate

ITERATIONS, USUAL_FACTORS = 3, 80
CORES = [{"threads": 1}, {"processes": 1}, {"processes": 2}]
FACTORS = [16, 32, 64, 128, 256]


def timed(matrix: sp.csr_matrix, factors: int, repeats: int = 1, **cores: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        fit_recengine(matrix, factors, ITERATIONS, **cores)
        times.append(time.perf_counter() - started)
    median = sorted(times)[repeats // 2]
    print(f"{matrix.nnz:10,} events, {factors:3} factors, {cores}: {median:.2f} s", flush=True)
    return median


def main() -> None:
    *counts, genres = SIZES["thesis"]
    users, items, events = (count // 10 for count in counts)
    tenth, whole = generate(users, items, events, genres), generate(*SIZES["thesis"])
    warm_up(fit_recengine)
    short, long = (timed(matrix, USUAL_FACTORS, 3, threads=2) for matrix in (tenth, whole))
    print(f"Ten times the users, items and events take {long / short:.1f} times as long.")
    for cores in CORES:
        timed(whole, USUAL_FACTORS, 1, **cores)
    for factors in FACTORS:
        timed(whole, factors, threads=2)


if __name__ == "__main__":
    main()
