"""The baseline for imports: the database's own bulk load. Needs sqlite3 or psql."""

import subprocess
import time
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.csv

from app.infra.database import Database
from app.infra.schema import migrate
from app.infra.settings import Settings
from tests.service.deployments import find_program

TABLES = ("users", "items", "events")


def write_csv(path, header=True, **columns):
    options = pyarrow.csv.WriteOptions(include_header=header, quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), path, options)


def write_tables(folder, users, items, seconds):
    """The rows of these events, already numbered and in the order of each table's key."""
    keys = {}
    for name, numbers in (("users", users), ("items", items)):
        ids = np.flatnonzero(np.bincount(numbers))
        ids = ids[np.argsort(ids.astype(str))]
        key_of = np.zeros(ids.max() + 1, np.int32)
        key_of[ids] = np.arange(len(ids))
        keys[name] = key_of[numbers]
        one, empty = pa.repeat(1, len(ids)), pa.repeat("{}", len(ids))
        rows = {"dataset": one, "key": key_of[ids], "id": ids, "properties": empty}
        write_csv(folder / f"{name}.csv", **rows, source=one, revision=one)
    order = np.argsort(keys["users"].astype(np.int64) << 32 | seconds)
    one, zero = pa.repeat(1, len(users)), pa.repeat(0, len(users))
    rows = {"dataset": one, "user_key": keys["users"][order], "time": seconds[order] * 10**6}
    rows |= {"item_key": keys["items"][order], "kind": zero, "value": one, "source": one}
    write_csv(folder / "events.csv", **rows)


def columns_of(path):
    with path.open() as file:
        return file.readline().strip().replace('"', "")


def bulk_load(folder, postgres):
    """Its seconds, into a new database with the service's schema."""
    url = postgres.new_database() if postgres else f"sqlite:///{folder}/bulk.db"
    with closing(Database(Settings(database_url=url))) as database:
        migrate(database)
    files = {name: folder / f"{name}.csv" for name in TABLES}
    if postgres:
        command = [find_program("psql"), "-qX1", "-v", "ON_ERROR_STOP=1", url, "-f", "-"]
        script = [f"\\copy {n} ({columns_of(f)}) FROM '{f}' CSV HEADER" for n, f in files.items()]
    else:
        command = ["sqlite3", "-bail", folder / "bulk.db"]
        script = ["PRAGMA cache_size = -500000;", "PRAGMA temp_store = MEMORY;", "BEGIN;"]
        for name, file in files.items():
            # .import cannot fill a table with a generated column, so the rows pass through memory.
            names = columns_of(file)
            script += [
                f"CREATE TEMP TABLE {name}_in AS SELECT {names} FROM {name};",
                f".import --csv --skip 1 {file} {name}_in",
                f"INSERT OR FAIL INTO {name} ({names}) SELECT * FROM {name}_in;",
            ]
        script += ["COMMIT;"]
    started = time.perf_counter()
    subprocess.run(command, input="\n".join(script) + "\n", text=True, check=True)
    return time.perf_counter() - started
