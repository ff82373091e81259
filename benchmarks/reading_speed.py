"""Time and peak memory of reading generated events, each form in a process of its own."""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from recengine.data.events import read_events
from recengine.data.preview import preview
from recengine.data.sources import ReadOptions, open_source

FORMS = ("epoch.csv", "iso.csv", "local.csv", "events.parquet")


def write(folder, count):
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.integers(1_700_000_000, 1_730_000_000, count))
    users = pa.array(rng.integers(0, count // 20, count)).cast(pa.string())
    items = pa.array((rng.random(count) ** 3 * 50_000).astype(int)).cast(pa.string())
    times = pa.array(seconds, pa.timestamp("s"))
    iso = times.cast(pa.string())
    year, month, day, clock = (
        pc.binary_slice(iso.cast(pa.binary()), *part).cast(pa.string())
        for part in ((0, 4), (5, 7), (8, 10), (10, 19))
    )
    local = pc.binary_join_element_wise(day, "/", month, "/", year, clock, "")
    for name, column in zip(FORMS, (seconds, iso, local, times), strict=True):
        table = pa.table({"user": users, "item": items, "timestamp": column})
        if name.endswith(".csv"):
            pyarrow.csv.write_csv(
                table, folder / name, pyarrow.csv.WriteOptions(quoting_style="none")
            )
        else:
            pyarrow.parquet.write_table(table, folder / name)


def measure(path):
    started = time.perf_counter()
    preview(path, "interactions", {})
    previewed = time.perf_counter()
    events = read_events(open_source(path, ReadOptions()))
    seconds = time.perf_counter() - previewed
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{path.name:15} {path.stat().st_size / 1e6:4.0f} MB  {len(events):,} events  "
        f"{seconds:.1f} s  {peak:.2f} GB  preview {previewed - started:.2f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the generated files between runs")
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--only", choices=(*FORMS, "writing"))
    arguments = parser.parse_args()
    folder = arguments.folder / str(arguments.events)
    if arguments.only is None:
        for step in ("writing", *FORMS):
            subprocess.run(
                [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--only", step], check=True
            )
    elif arguments.only in FORMS:
        measure(folder / arguments.only)
    elif not (folder / FORMS[-1]).exists():
        folder.mkdir(parents=True, exist_ok=True)
        write(folder, arguments.events)


if __name__ == "__main__":
    main()
