"""How long `--help` of every command takes, from starting the process to its end.

python -m benchmarks.cli_start
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

import click

from app.cli.main import main as recengine


def commands(command: click.Command, words: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    yield words
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*words, name))


def seconds_of(*arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = range(parser.parse_args().repeats)
    medians = {
        " ".join(("recengine", *words)): statistics.median(
            seconds_of("-m", "app.cli", *words, "--help") for _ in repeats
        )
        for words in commands(recengine)
    }
    slowest = max(medians, key=medians.__getitem__)
    print(f"Python alone: {statistics.median(seconds_of('-c', '') for _ in repeats):.3f} s")
    print(f"--help of {len(medians)} commands: median {statistics.median(medians.values()):.3f} s")
    print(f"The slowest, {slowest} --help: {medians[slowest]:.3f} s")


if __name__ == "__main__":
    main()
