"""A file's text. chardet names the encoding, unless the caller does."""

import codecs
import io
import itertools
import re
from collections.abc import Generator
from functools import partial

import chardet

from recengine.data.findings import Findings
from recengine.data.questions import UnclearError
from recengine.data.sources.packing import Packed
from recengine.errors import InvalidInputError

_BLOCK_CHARACTERS = 2 << 20
_SAMPLE_BYTES = 1 << 18
_PREVIEW_SAMPLES = 64
_ASCII_CELLS = re.compile(rb"[,;\t\r\n](?:[ -~\t\r\n]*[,;\t\r\n])?")

# Given every encoding there is, chardet takes short Western text for Baltic or Nordic.
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_WINDOWS = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256"]
_WINDOWS += ["cp932", "gb18030", "cp949", "big5"]


class Text:
    def __init__(self, packed: Packed, encoding: str | None, is_preview: bool) -> None:
        self._packed, self._is_guessed = packed, encoding is None
        self._sample = b"" if encoding else self._telling_bytes(is_preview)
        found = encoding or self._detect()
        if found is None:
            raise UnclearError(
                "The file is not text, Parquet or an xlsx workbook. Save it as one of these or, "
                "if it is text, set encoding.",
                "encoding",
                _UNICODE,
            )
        self.encoding = codecs.lookup(encoding or found.replace("ascii", "utf-8")).name

    def _detect(self) -> str | None:
        known = ["ascii", *_UNICODE, *_WINDOWS]
        return chardet.detect(self._sample, include_encodings=known)["encoding"]

    def _telling_bytes(self, is_preview: bool) -> bytes:
        """The first cells that are not ASCII. They may come late, and the rest only dilutes them."""
        with self._packed.stream() as stream:
            first = stream.read(_SAMPLE_BYTES)
            later = iter(partial(stream.read, _SAMPLE_BYTES), b"")
            blocks = itertools.islice(later, _PREVIEW_SAMPLES if is_preview else None)
            telling = (block for block in itertools.chain([first], blocks) if not block.isascii())
            return _ASCII_CELLS.sub(b"\n", b"".join(itertools.islice(telling, 4)) or first)

    def report_guess(self, findings: Findings) -> None:
        """Bytes prove Unicode, but only suggest one code page over another."""
        if self._is_guessed and not self.encoding.startswith("utf"):
            text = self._sample.decode(self.encoding, "replace")
            words = dict.fromkeys(re.findall(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text))
            findings.apply(
                "encoding",
                f"The text was read as {self.encoding}, which gives {', '.join(list(words)[:3])}. "
                "If that looks wrong, set encoding.",
            )

    def blocks(self) -> Generator[str]:
        """The text in pieces, with every line end as a line feed."""
        line = 1
        with self._packed.stream() as stream, io.TextIOWrapper(stream, self.encoding) as text:
            try:
                while block := text.read(_BLOCK_CHARACTERS):
                    if "\0" in block:
                        line += block.count("\n", 0, block.index("\0"))
                        raise InvalidInputError(
                            f"There is a NUL character on line {line}. Remove it or, if the file "
                            "is UTF-16 text, set encoding=utf-16-le."
                        )
                    line += block.count("\n")
                    yield block.replace("\ufeff", "")  # joined files have a mark at each joint
            except UnicodeError as error:
                raise UnclearError(
                    f"The file is not all {self.encoding} text{_around(error)}. Set encoding to "
                    "the one it was saved in, or save it again as UTF-8.",
                    "encoding",
                    [name for name in (*_WINDOWS, "latin-1", *_UNICODE) if name != self.encoding],
                ) from None


def _around(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    near = error.object[max(error.start - 30, 0) : error.end + 30]
    return f": see {near.decode('ascii', 'backslashreplace')!r}".replace("\\\\", "\\")
