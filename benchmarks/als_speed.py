"""How long recengine takes to reach the loss that each peer has after eight iterations.

python -m benchmarks.als_speed FOLDER ml-1m --factors 64
"""

import argparse
from pathlib import Path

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
from benchmarks.matrices import NAMES, load_matrix

PEERS = {"implicit": fit_implicit, "irspack": fit_irspack}
PEER_ITERATIONS = 8
TOLERANCE = 0.002
MOST_ITERATIONS = 30


def median_fit(fitter: Fitter, iterations: int, options: argparse.Namespace) -> Fit:
    """Its peak memory is that of the first fit, which no earlier result adds to."""
    matrix = load_matrix(options.matrix, options.folder)
    warm_up(fitter)
    fits = [
        measure(fitter, matrix, options.factors, iterations, threads=options.threads)
        for _ in range(options.repeats)
    ]
    median = sorted(fits, key=lambda fit: fit.seconds)[len(fits) // 2]
    return median._replace(peak_megabytes=fits[0].peak_megabytes)


def run(name: str, fitter: Fitter, iterations: int, options: argparse.Namespace) -> Fit:
    fit = in_fresh_process(median_fit, fitter, iterations, options)
    print(
        f"{name:10} {fit.iterations:2} iterations {fit.seconds:8.3f} s   loss {fit.loss:14,.0f}   "
        f"peak {fit.peak_megabytes:6,.0f} MB",
        flush=True,
    )
    return fit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("matrix", choices=NAMES)
    parser.add_argument("--factors", type=int, default=64)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=1, help="report the median of this many")
    options = parser.parse_args()

    peers = {name: run(name, fitter, PEER_ITERATIONS, options) for name, fitter in PEERS.items()}
    for iterations in range(1, MOST_ITERATIONS + 1):
        ours = run("recengine", fit_recengine, iterations, options)
        for name, peer in list(peers.items()):
            if ours.loss <= peer.loss * (1 + TOLERANCE):
                print(f"  reached {name}'s loss {peer.seconds / ours.seconds:.1f} times as fast")
                del peers[name]
        if not peers:
            return
    raise SystemExit(f"Not reached in {MOST_ITERATIONS} iterations: {', '.join(peers)}.")


if __name__ == "__main__":
    main()
