"""The rows of the ALS tables, and the command line that picks some of them."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import scipy.sparse as sp

from benchmarks.als_fits import in_fresh_process
from benchmarks.generate_matrices import SIZES, generate
from benchmarks.matrices import load_matrix

THREADS = 2
ROWS = ("thesis/80", "thesis/128", "dense/128", "ml-1m/64", "gowalla/64")


def chosen_rows(description: str) -> Iterator[tuple[str, Path, int]]:
    """Each row's name, the file that holds its matrix, and its number of factors."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="holds ml-1m and gowalla")
    parser.add_argument("rows", nargs="*", default=ROWS, help=f"by default {' '.join(ROWS)}")
    parser.add_argument(
        "--generated", type=Path, help="read thesis.npz and dense.npz here, and generate nothing"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for row in options.rows:
            name, factors = row.split("/")
            folder = options.generated if options.generated and name in SIZES else Path(scratch)
            file = folder / f"{name}.npz"
            if folder != options.generated and not file.exists():
                # A child's peak memory starts from its parent's, so this process stays small.
                in_fresh_process(_write, name, options.folder, file)
            yield row, file, int(factors)


def _write(name: str, folder: Path, file: Path) -> None:
    matrix = generate(*SIZES[name]) if name in SIZES else load_matrix(name, folder)
    sp.save_npz(file, matrix, compressed=False)
