"""Sending and receiving files, a piece at a time."""

import os
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from app.cli import progress
from app.cli.exits import CommandError

if TYPE_CHECKING:
    from app.cli.client import Client

STANDARD_STREAM = Path("-")
FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)

_PIECE_BYTES = 1 << 20


def _counted(pieces: Iterable[bytes], size: int | None, update: progress.Update) -> Iterator[bytes]:
    done = 0
    for piece in pieces:
        yield piece
        done += len(piece)
        update(done / size if size else None, f"{done / 1e6:,.1f} MB")


@contextmanager
def _reading(file: Path) -> Iterator[tuple[BinaryIO, int | None]]:
    """With its size, unless it is a pipe."""
    if file == STANDARD_STREAM:
        yield sys.stdin.buffer, None
        return
    with file.open("rb") as stream:
        status = os.fstat(stream.fileno())
        yield stream, status.st_size if stat.S_ISREG(status.st_mode) else None


def _pieces(stream: BinaryIO, file: Path, size: int | None) -> Iterator[bytes]:
    sent = 0
    while piece := stream.read(_PIECE_BYTES):
        if size is not None and sent + len(piece) > size:
            break
        sent += len(piece)
        yield piece
    if piece or size not in (None, sent):
        raise CommandError(f"{file} changed while it was sent. Wait until it is written.")
    if not sent:
        raise CommandError(f"{name_of(file)} is empty.")


def name_of(file: Path) -> str:
    return "standard input" if file == STANDARD_STREAM else click.format_filename(file.name)


def upload(client: "Client", route: str, dataset: str, file: Path, query: Mapping[str, Any]) -> Any:
    # A wrong key or dataset is otherwise only seen once the whole file is sent.
    client.ask("GET", "/v1/datasets/{}/imports", dataset, query={"count": 1})
    with _reading(file) as (stream, size), progress.showing("Upload") as update:
        pieces = _counted(_pieces(stream, file, size), size, update)
        return client.ask("POST", route, dataset, query=query, content=pieces, size=size)


@contextmanager
def writing(file: Path) -> Iterator[BinaryIO]:
    """A file gets its name only once it is whole, so a failure leaves an earlier one as it was."""
    if file == STANDARD_STREAM:
        if sys.stdout.isatty():
            raise click.UsageError("Name a file, or add a pipe: raw data can upset a terminal.")
        if click.get_current_context().params["as_json"]:
            raise click.UsageError("The file - cannot go with --json: both are standard output.")
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif file.exists() and not file.is_file():
        with file.open("wb") as stream:
            yield stream
    else:
        with _replacing(file.resolve()) as stream:
            yield stream


@contextmanager
def _replacing(file: Path) -> Iterator[BinaryIO]:
    if not os.access(file.parent, os.W_OK):
        raise CommandError(f"The folder {file.parent} is missing, or cannot be written to.")
    draft = file.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.touch(mode=stat.S_IMODE(file.stat().st_mode) if file.exists() else 0o666)
        with draft.open("wb") as stream:
            yield stream
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def download(client: "Client", stream: BinaryIO, route: str, *ids: str, **query: Any) -> int:
    """The number of bytes."""
    with (
        client.receive(route, *ids, query=query) as (pieces, size),
        progress.showing("Download") as update,
    ):
        return sum(stream.write(piece) for piece in _counted(pieces, size, update))
