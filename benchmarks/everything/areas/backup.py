"""Backup.

The baseline is the database's own tool, which leaves out the models: `VACUUM INTO` and a copy of
its file, or `pg_dump` and `pg_restore`.
"""

import shutil
import sqlite3
from contextlib import closing
from functools import partial

from benchmarks.everything.meter import run_command
from benchmarks.everything.results import LINEAR
from benchmarks.everything.site import baseline
from tests.service.deployments import find_program


def own_tools(deployment, dump):
    if deployment.postgres:
        url, empty = deployment.settings["database_url"], deployment.postgres.new_database()
        return (
            partial(run_command, find_program("pg_dump"), "-Fc", "-f", dump, url),
            partial(run_command, find_program("pg_restore"), "-d", empty, dump),
        )

    def vacuum():
        [file] = deployment.settings["data_dir"].glob("*.db")
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("VACUUM INTO ?", [str(dump)])

    return vacuum, partial(shutil.copy, dump, dump.with_name("copy"))


def measure(site):
    for service in site.services:
        deployment, file = service.deployment, service.deployment.folder / "backup.zip"
        assert service.shop.describe()["activeModel"]
        dumping, loading = (
            baseline("Its own tool", tool, once=True)
            for tool in own_tools(deployment, deployment.folder / "dump")
        )
        service.command("`backup`", ["backup", file], LINEAR, dumping, once=True)
        target = {"RECENGINE_DATA_DIR": str(deployment.folder / "restored")}
        if deployment.postgres:
            target["RECENGINE_DATABASE_URL"] = deployment.postgres.new_database()
        restore = partial(service.run, "restore", file, **target)
        service.http("`restore`", restore, LINEAR, loading, once=True, through="Command")
