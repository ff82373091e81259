"""Reading files.

From a file to a `Dataset`. The baseline only parses it with pandas, times included. JSON has a
fifth of the events and xlsx a fiftieth.
"""

import gzip
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from benchmarks.everything.generated import write_csv
from benchmarks.everything.results import CONSTANT, LINEAR
from benchmarks.everything.site import baseline
from recengine import Dataset
from recengine.data.preview import preview

LOCAL = "%d/%m/%Y %H:%M:%S"
read_csv = partial(pd.read_csv, parse_dates=["timestamp"])


def forms(generated):
    """Each form's name, what writes it, and what reads it in pandas."""
    events = generated.events

    def csv_with(times):
        return partial(
            write_csv, events.drop_columns("timestamp").append_column("timestamp", times)
        )

    def frame(share):
        return events.slice(0, len(events) // share).to_pandas()

    def write_gzip(path):
        path.write_bytes(gzip.compress(generated.csv("events").read_bytes(), 1))

    def write_json(path, **options):
        frame(5).to_json(path, orient="records", date_format="iso", **options)

    yield "CSV", partial(write_csv, events), read_csv
    yield "CSV, epoch seconds", csv_with(events["timestamp"].cast(pa.int64())), pd.read_csv
    local = csv_with(pc.strftime(events["timestamp"], LOCAL))
    yield "CSV, `31/03/2025 18:05:00`", local, partial(read_csv, date_format=LOCAL)
    yield "CSV, gzip", write_gzip, partial(read_csv, compression="gzip")
    yield "Parquet", partial(pyarrow.parquet.write_table, events), pd.read_parquet
    yield "JSON Lines", partial(write_json, lines=True), partial(pd.read_json, lines=True)
    yield "JSON array", write_json, pd.read_json
    yield "xlsx", partial(frame(50).to_excel, index=False, engine="openpyxl"), pd.read_excel


def measure(site):
    generated, path = site.generated, site.folder / "form"
    data = generated.data
    for name, write, read in forms(generated):
        write(path)
        site.python(
            name, partial(Dataset.read, path), LINEAR, baseline("pandas", partial(read, path))
        )

    frame = generated.events.to_pandas()
    beside = baseline(
        "Numbering its ids", lambda: [pd.factorize(frame[n]) for n in frame.columns[:2]]
    )
    site.python("A pandas frame", partial(Dataset.from_frame, frame), LINEAR, beside)
    for part, join in (("items", data.with_items), ("users", data.with_users)):
        beside = baseline("pandas", partial(pd.read_csv, generated.csv(part)))
        site.python(f"A catalogue of {part}", partial(join, generated.csv(part)), LINEAR, beside)
    events = generated.csv("events")
    beside = baseline("pandas, 20,000 rows", partial(read_csv, events, nrows=20_000))
    site.python("A preview", partial(preview, events, "interactions", {}), CONSTANT, beside)

    def save_and_load():
        data.save(path)
        return Dataset.load(path)

    beside = baseline("pandas, Feather", lambda: (frame.to_feather(path), pd.read_feather(path)))
    site.python("Saving and loading a dataset", save_and_load, LINEAR, beside)
