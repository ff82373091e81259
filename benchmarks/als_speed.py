"""How long recengine takes to reach the loss that the faster peer has after eight iterations.

python -m benchmarks.als_speed DATA
"""

import statistics
from pathlib import Path

import scipy.sparse as sp

from benchmarks.als_fits import (
    Fit,
    Fitter,
    fit_implicit,
    fit_irspack,
    fit_recengine,
    in_fresh_process,
    measure,
    warm_up,
)
from benchmarks.als_rows import THREADS, chosen_rows

PEERS = {"implicit": fit_implicit, "irspack": fit_irspack}
PEER_ITERATIONS = 8
TOLERANCE = 0.002
OUR_ITERATIONS = range(2, 31)
SECONDS_OF_REPEATS, MOST_REPEATS = 5, 9


def shortest_fit(fitter: Fitter, file: Path, factors: int, tries: range, goal: float) -> Fit:
    """The first of these numbers of iterations whose loss is low enough, with its median time.

    The peak memory is that of the process's first fit, which no earlier result adds to.
    """
    matrix = sp.load_npz(file)
    warm_up(fitter)
    fits: list[Fit] = []
    for iterations in tries:
        fits.append(fit := measure(fitter, matrix, factors, iterations, THREADS))
        if fit.loss <= goal:
            break
    else:
        raise SystemExit(f"The loss {goal:,.0f} was not reached in {tries[-1]} iterations.")
    times = [fit.seconds]
    while sum(times) < SECONDS_OF_REPEATS and len(times) < MOST_REPEATS:
        times.append(measure(fitter, matrix, factors, iterations, THREADS, False).seconds)
    return fit._replace(seconds=statistics.median(times), peak_megabytes=fits[0].peak_megabytes)


def main() -> None:
    eight, speed_ups = range(PEER_ITERATIONS, PEER_ITERATIONS + 1), []
    for name, file, factors in chosen_rows(__doc__):
        fits = {
            peer: in_fresh_process(shortest_fit, fitter, file, factors, eight, float("inf"))
            for peer, fitter in PEERS.items()
        }
        faster = min(fits.values(), key=lambda fit: fit.seconds)
        goal = faster.loss * (1 + TOLERANCE)
        ours = in_fresh_process(shortest_fit, fit_recengine, file, factors, OUR_ITERATIONS, goal)
        speed_ups.append(faster.seconds / ours.seconds)
        print(f"{name}: {speed_ups[-1]:.1f} times as fast")
        for library, fit in (fits | {"recengine": ours}).items():
            print(
                f"  {library:10} {fit.iterations:2} iterations {fit.seconds:8.3f} s   "
                f"loss {fit.loss:14,.0f}   peak {fit.peak_megabytes:6,.0f} MB",
                flush=True,
            )
    print(f"Geometric mean: {statistics.geometric_mean(speed_ups):.1f}")


if __name__ == "__main__":
    main()
