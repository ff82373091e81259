"""A file's bytes, out of their compression or archive, and never more than the limits allow."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from recengine.data import limits
from recengine.data.questions import UnclearError, listed
from recengine.errors import InvalidInputError

_COMPRESSIONS: dict[str, tuple[tuple[bytes, ...], Callable[[IO[bytes]], Any]]] = {
    "gzip": ((b"\x1f\x8b",), gzip.open),
    "bzip2": (tuple(b"BZh%d1AY" % level for level in range(1, 10)), bz2.open),
    "xz": ((b"\xfd7zXZ\0",), lzma.open),
}
_CLUTTER = re.compile(r"\.|readme|licen[cs]e(\.|$)")
ZIP_START = (b"PK\x03\x04", b"PK\x05\x06")
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


class Packed:
    """A file, packed or not. A workbook is a zip archive too, but is left as it is."""

    def __init__(self, path: Path, member: str | None) -> None:
        self._path, self.description = path, dict[str, Any]()
        with path.open("rb") as file:
            start = file.read(8)
        for name, (starts, _) in _COMPRESSIONS.items():
            if start.startswith(starts):
                self.description = {"compression": name}
        if start.startswith(ZIP_START):
            with damage_explained(), zipfile.ZipFile(path) as archive:
                if not is_document(archive):
                    self.description = {"compression": "zip", "member": _table(archive, member)}

    @contextmanager
    def stream(self) -> Iterator[IO[bytes]]:
        compression = self.description.get("compression")
        with damage_explained(), ExitStack() as stack:
            file = stack.enter_context(self._path.open("rb"))
            if compression is None:
                yield file
                return
            if compression == "zip":
                archive = stack.enter_context(zipfile.ZipFile(file))
                unpacked = archive.open(self.description["member"])
            else:
                unpacked = _COMPRESSIONS[compression][1](file)
            yield io.BufferedReader(_Limited(stack.enter_context(unpacked), file))

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """For formats that are read from their end."""
        with self.stream() as stream:
            if not self.description:
                yield stream
                return
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(stream, copy)
                yield copy


class _Limited(io.RawIOBase):
    def __init__(self, unpacked: IO[bytes], packed: IO[bytes]) -> None:
        self._unpacked, self._packed, self._size = unpacked, packed, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unpacked.read(len(buffer))
        self._size += len(data)
        limits.check_unpacked(self._size, self._packed.tell())
        buffer[: len(data)] = data
        return len(data)


def is_document(archive: zipfile.ZipFile) -> bool:
    return bool({"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()))


def _table(archive: zipfile.ZipFile, member: str | None) -> str:
    names = [name for name in archive.namelist() if not _is_clutter(name)]
    chosen = [name for name in names if member in (None, name, PurePosixPath(name).name)]
    if not names:
        raise InvalidInputError("The zip archive holds no table.")
    if len(chosen) != 1:
        raise UnclearError(
            f"The zip archive holds {listed(names)}. Choose one with member.", "member", names[:100]
        )
    entry = archive.getinfo(chosen[0])
    limits.check_unpacked(entry.file_size, entry.compress_size)
    try:
        archive.open(entry).close()
    except RuntimeError:
        raise InvalidInputError(
            "The zip archive has a password or an unusual compression. Unpack it, and send the file."
        ) from None
    return entry.filename


def _is_clutter(name: str) -> bool:
    last = name.rpartition("/")[2].lower()
    return not last or bool(_CLUTTER.match(last)) or "__MACOSX/" in name


@contextmanager
def damage_explained(*others: type[Exception]) -> Iterator[None]:
    try:
        yield
    except InvalidInputError:
        raise
    except (*_DAMAGE, *others) as error:
        raise InvalidInputError(
            f"The file is damaged or incomplete ({error}). Export or send it again."
        ) from None
