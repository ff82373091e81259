"""Backing up, restoring, and moving to other storage.

A backup is a ZIP file of `manifest.json`, an Arrow stream for each table, and the artifacts.
"""

import os
import re
import shutil
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import pyarrow as pa
from pydantic import BaseModel, ValidationError
from sqlalchemy import Connection, select

from app.errors import ConflictError, UnavailableError
from app.infra import dumps, schema
from app.infra.artifacts import ArtifactStore, Folder, place
from app.infra.dumps import Dump
from app.infra.tables import datasets, jobs, models
from app.services.jobs import UNFINISHED
from app.services.models import file_of
from app.services.service import Service
from app.services.uploads import upload_name
from recengine.errors import InvalidInputError
from recengine.options import Options

T = TypeVar("T")

FORMAT_VERSION = 1

_MOST_ATTEMPTS = 10
_COPIED_AT_ONCE = 1 << 20
_UNCOUNTED = ("freshness", "sources", "webhooks")  # their changes raise no revision
_ARTIFACT = re.compile(r"datasets/\d+(/\w[\w.-]*){3}")


class _Format(BaseModel):
    """All that a later release is sure to have."""

    format: int


class _Manifest(Options):
    format: int
    release: str
    created_at: float
    schema_version: str
    tables: list[str]
    counters: dict[str, int]
    artifacts: list[str]
    api_key: str | None
    """Only one that was generated. Whoever set a key has it."""


class Report(NamedTuple):
    rows: dict[str, int]
    artifacts: int
    missing: list[str] = []
    """Files that the database names, and the store lacks."""
    is_behind: bool = False
    """Whether the service wrote something after the moment that was copied."""


class _ChangedError(Exception):
    """A file was deleted after the moment that is being copied."""


class _Moment:
    """One moment of the database, and the files that belong to it."""

    def __init__(
        self, store: ArtifactStore, dump: Dump, connection: Connection, absent: set[str]
    ) -> None:
        """`absent` gathers the files that attempts did not find. Missed twice, one is really lost."""
        self.dump, self._store = dump, store
        self.marks = _marks(connection, dump.tables)
        live = select(datasets.c.key).where(datasets.c.id.is_not(None))
        stored = connection.execute(
            select(models.c.dataset, models.c.id).where(models.c.dataset.in_(live))
        ).all()
        unfinished = connection.execute(
            select(*jobs.c["dataset", "id", "kind", "request"]).where(jobs.c.status.in_(UNFINISHED))
        ).all()
        exported = select(jobs.c.dataset, jobs.c.id).where(
            jobs.c.kind == "export", jobs.c.dataset.in_(live)
        )
        # The shortest-lived come first.
        folders = [Folder(job.dataset, "jobs", job.id) for job in unfinished]
        folders += [Folder(key, "exports", id_) for key, id_ in connection.execute(exported)]
        folders += [Folder(key, "models", id_) for key, id_ in stored]
        required = {file_of(*model) for model in stored} | {
            upload_name(job.dataset, job.id)
            for job in unfinished
            if job.kind == "import" and "source" not in job.request
        }
        # A file is published before its row, so a listing made now can only lack what was deleted.
        listed = store.folders()
        self.names = [file.name for folder in folders for file in listed.get(folder, [])]
        self.missing = sorted(required.difference(self.names))
        if not absent.issuperset(self.missing):
            absent.update(self.missing)
            raise _ChangedError

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        try:
            if (path := self._store.find(name)) is None:
                raise _ChangedError
            file = path.open("rb")
        except FileNotFoundError:
            raise _ChangedError from None
        with file:
            yield file


def _marks(connection: Connection, tables: list[str]) -> list[Any]:
    """They change with every write to a dataset's data or configuration, and every new job."""
    queries = [
        "SELECT key, id, revision FROM datasets",
        "SELECT max(number) FROM jobs",
        *(f"SELECT * FROM {name}" for name in _UNCOUNTED if name in tables),
    ]
    return [sorted(map(repr, connection.exec_driver_sql(query))) for query in queries]


def _with_moment(service: Service, copy: Callable[[_Moment], T]) -> T:
    """`copy` takes the files first, so starting again is cheap."""
    absent: set[str] = set()
    for _ in range(_MOST_ATTEMPTS):
        try:
            with dumps.dumping(service.database) as (dump, connection):
                return copy(_Moment(service.artifacts, dump, connection, absent))
        except _ChangedError:
            continue
    raise UnavailableError("Files kept being deleted while they were copied. Try again.")


def _key_file(service: Service) -> Path:
    return service.settings.folder() / "api-key"


def _require_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise ConflictError(f"{path} exists. Choose another name.")


def back_up(service: Service, path: Path) -> Report:
    """The file appears whole, for its owner alone."""
    _require_absent(path)
    if not path.parent.is_dir():
        raise InvalidInputError(f"There is no folder {path.parent}. Create it first.")
    has_own_key = not service.settings.api_key and _key_file(service).exists()
    key = service.settings.resolve_api_key() if has_own_key else None

    def write(moment: _Moment) -> Report:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            (draft := Path(folder, "draft")).touch(mode=0o600)
            with zipfile.ZipFile(draft, "w") as archive:
                rows = _write(archive, moment, key)
            _require_absent(path)
            place(draft, path)
        return Report(rows, len(moment.names), moment.missing)

    return _with_moment(service, write)


def _write(archive: zipfile.ZipFile, moment: _Moment, api_key: str | None) -> dict[str, int]:
    dump, counts = moment.dump, dict.fromkeys(moment.dump.tables, 0)
    manifest = _Manifest(
        format=FORMAT_VERSION,
        release=version("recengine"),
        created_at=time.time(),
        schema_version=dump.version,
        tables=dump.tables,
        counters=dump.counters,
        artifacts=moment.names,
        api_key=api_key,
    )
    archive.writestr("manifest.json", manifest.model_dump_json(indent=1))
    for name in moment.names:
        with (
            moment.open(name) as file,
            archive.open(f"artifacts/{name}", "w", force_zip64=True) as member,
        ):
            shutil.copyfileobj(file, member, _COPIED_AT_ONCE)
    packing = pa.ipc.IpcWriteOptions(compression="zstd")
    for name in dump.tables:
        with archive.open(f"tables/{name}.arrows", "w", force_zip64=True) as member:
            writer = None
            for batch in dump.rows(name):
                writer = writer or pa.ipc.new_stream(member, batch.schema, options=packing)
                writer.write_batch(batch)
                counts[name] += len(batch)
            assert writer
            writer.close()
    return counts


def restore(service: Service, path: Path) -> Report:
    """Into an empty database. The store may still have the files."""
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _read_manifest(archive)

            def rows(name: str) -> Iterator[pa.RecordBatch]:
                with archive.open(f"tables/{name}.arrows") as member:
                    yield from pa.ipc.open_stream(member)

            dump = Dump(manifest.schema_version, manifest.tables, manifest.counters, rows)
            _check_target(service, dump)
            _copy_files(
                service.artifacts, manifest.artifacts, lambda n: archive.open(f"artifacts/{n}")
            )
            counts = dumps.load(service.database, dump)
    except (zipfile.BadZipFile, KeyError, ValidationError, EOFError) as error:
        raise InvalidInputError(
            f"{path} is damaged, or is not a recengine backup. Nothing was restored."
        ) from error
    if manifest.api_key and not _key_file(service).exists():
        _key_file(service).touch(mode=0o600)
        _key_file(service).write_text(manifest.api_key + "\n")
    return Report(counts, len(manifest.artifacts))


def _read_manifest(archive: zipfile.ZipFile) -> _Manifest:
    """Also compares every member with its checksum."""
    content = _Format.model_validate_json(text := archive.read("manifest.json"))
    if content.format > FORMAT_VERSION:
        raise ConflictError("The backup is from a later release. Upgrade recengine.")
    manifest = _Manifest.model_validate_json(text)
    if not all(map(_ARTIFACT.fullmatch, manifest.artifacts)) or archive.testzip():
        raise zipfile.BadZipFile
    return manifest


def _check_target(target: Service, dump: Dump) -> None:
    schema.require_known(dump.version)
    with target.database.connect() as connection:
        dumps.require_empty(connection)


def _copy_files(store: ArtifactStore, names: list[str], open_: Callable[[str], Any]) -> None:
    """A name holds a random id, so a file of the same name and size is the same file."""
    present = {file.name: file.size for file in store.files("datasets")}
    for name in names:
        with open_(name) as source, store.draft() as draft:
            with draft.open("wb") as file:
                shutil.copyfileobj(source, file, _COPIED_AT_ONCE)
            if name not in present:
                store.publish(draft, name)
            elif present[name] != draft.stat().st_size:
                raise ConflictError(
                    f"The artifact store has another file named {name}. Use an empty store."
                )


def move(source: Service, target: Service) -> Report:
    """The source stays as it is. Files are copied only if the target has another store."""
    moves_files = source.settings.artifact_url != target.settings.artifact_url

    def copy(moment: _Moment) -> tuple[Report, _Moment]:
        _check_target(target, moment.dump)
        names = moment.names if moves_files else []
        _copy_files(target.artifacts, names, moment.open)
        counts = dumps.load(target.database, moment.dump)
        return Report(counts, len(names), moment.missing), moment

    report, moment = _with_moment(source, copy)
    with source.database.connect() as connection:
        return report._replace(is_behind=_marks(connection, moment.dump.tables) != moment.marks)
