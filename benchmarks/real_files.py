"""Every raw file of the public data sets, read as it is and checked against its published counts.

With --url, the files are uploaded to a running service too, whose key is in RECENGINE_API_KEY.
"""

import argparse
import os
import sys
import time
import uuid
from pathlib import Path

import httpx

from recengine.data.catalogue import CatalogueOptions, read_catalogue
from recengine.data.events import read_events
from recengine.data.id_overlap import id_overlap
from recengine.data.sources import ReadOptions, open_source

RATINGS = {"header": "user,item,rating,timestamp"}

# Each group of files makes one dataset, with these counts. Only files without a header get options.
GROUPS = [
    (
        {"users": 943, "items": 1682, "rows": 100_000},
        [
            ("ml-100k/u.data", "interactions", RATINGS),
            ("ml-100k/u.item", "items", {"header": "id,title,released,video,url"}),
            ("ml-100k/u.user", "users", {"header": "id,age,sex,occupation,zip"}),
        ],
    ),
    (
        {"users": 6040, "items": 3706, "rows": 1_000_209, "catalogue": 3883},
        [
            ("ml-1m/ratings.dat.gz", "interactions", RATINGS),
            ("ml-1m/movies.dat", "items", {"header": "id,title,genres"}),
            ("ml-1m/users.dat", "users", {"header": "id,sex,age,occupation,zip"}),
        ],
    ),
    ({"users": 6040, "items": 3706, "rows": 1_000_209}, "ml-1m/ncf-*.csv.gz"),
    (
        {"users": 5551, "items": 16_980, "rows": 204_986, "catalogue": 16_980},
        [
            ("citeulike-a/interactions.csv.gz", "interactions", {}),
            ("citeulike-a/items.csv.gz", "items", {}),
        ],
    ),
    ({"users": 5551, "items": 16_980, "rows": 204_986}, "citeulike-a/p10-*.csv.gz"),
    ({"users": 5551, "items": 16_980, "rows": 204_986}, "citeulike-a/cold-*.csv.gz"),
    (
        {"users": 7947, "rows": 134_860, "catalogue": 25_975},
        [
            ("citeulike-t/p10-train.csv.gz", "interactions", {}),
            ("citeulike-t/p10-test.csv.gz", "interactions", {}),
            ("citeulike-t/items.csv.gz", "items", {}),
        ],
    ),
    ({"users": 29_858, "items": 40_981, "rows": 1_027_370}, "gowalla/*.csv.gz"),
    (
        {"users": 4339, "items": 3665, "rows": 541_909, "no user id": 135_080},
        "online-retail/orders.csv.gz",
    ),
    ({"users": 17_794, "items": 2933}, "rsc15-100k/train.tsv.gz"),
    ({"users": 3416}, "rsc15-100k/test.tsv.gz"),
    (
        {"rows": 9005, "no user id": 5, "catalogue": 3639},
        [
            ("book-crossing/ratings-cr-line-ends.csv", "interactions", {}),
            ("book-crossing/books-semicolons-latin1.csv", "items", {}),
        ],
    ),
]


def read(folder, files):
    """The counts that the library finds, and those that a dataset of these files must have."""
    counts = {"rows": 0, "no user id": 0}
    ids = {"users": set(), "items": set()}
    listed = {"users": set(), "items": set()}
    events = None
    for name, kind, options in files:
        started = time.perf_counter()
        if kind == "interactions":
            events = read_events(open_source(folder / name, ReadOptions.parse(options)))
            report = events.report
            ids["users"].update(events.user_ids.ids.to_pylist())
            ids["items"].update(events.item_ids.ids.to_pylist())
            counts["rows"] += report["rows"]
            for entry in report["skipped"]:
                counts[entry["reason"]] = counts.get(entry["reason"], 0) + entry["rows"]
        else:
            source = open_source(folder / name, CatalogueOptions.parse(options))
            catalogue = read_catalogue(source, kind.removesuffix("s"))
            report = catalogue.report
            listed[kind].update(catalogue.ids.ids.to_pylist())
        print(f"{name}: {report['rows']:,} rows in {time.perf_counter() - started:.2f} s")
        for entry in report["skipped"]:
            print(f"    skipped {entry['rows']:,}: {entry['reason']} ({entry['examples'][0]})")
        for entry in report["applied"]:
            print(f"    {entry['message']}")
        if kind == "items":
            print(f"    {id_overlap(catalogue.ids, events.item_ids)}")
    counts |= {side: len(found) for side, found in ids.items()}
    stored = {side: len(ids[side] | listed[side]) for side in ids}
    return counts | {"catalogue": len(listed["items"])}, stored


def upload(api, folder, files):
    """The counts of a new dataset with these files, which is deleted again."""
    name = f"files-{uuid.uuid4().hex[:8]}"
    api.post("/v1/datasets", json={"id": name}).raise_for_status()
    path, rows = f"/v1/datasets/{name}", 0
    try:
        for file, kind, options in files:
            query = {"kind": kind, "wait": 300} | options
            sent = api.post(f"{path}/imports", params=query, content=(folder / file).read_bytes())
            job = sent.raise_for_status().json()
            if job["status"] != "succeeded":
                sys.exit(f"{file}: {job['status']}: {job['error']}")
            rows += job["result"]["rows"] if kind == "interactions" else 0
        return api.get(path).json() | {"rows": rows}
    finally:
        api.delete(path)


def differences(found, expected):
    return [
        f"{name} {found[name]:,}, not {n:,}" for name, n in expected.items() if found[name] != n
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--url")
    arguments = parser.parse_args()
    folder, api, faults = arguments.folder, None, 0
    if arguments.url:
        headers = {"Authorization": f"Bearer {os.environ['RECENGINE_API_KEY']}"}
        api = httpx.Client(base_url=arguments.url, headers=headers, timeout=330)
    for expected, group in GROUPS:
        files = group
        if isinstance(group, str):
            files = [
                (p.relative_to(folder), "interactions", {}) for p in sorted(folder.glob(group))
            ]
        counts, stored = read(folder, files)
        wrong = differences(counts, expected)
        if api:
            wrong += differences(upload(api, folder, files), stored | {"rows": counts["rows"]})
        print(f"  WRONG: {'; '.join(wrong)}" if wrong else f"  right: {expected}", flush=True)
        faults += len(wrong)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
