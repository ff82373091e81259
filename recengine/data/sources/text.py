"""A file's text. chardet names the encoding, unless the caller does."""

import codecs
import io
import itertools
import re
from collections.abc import Generator
from functools import partial

import chardet

from recengine.data.findings import Findings
from recengine.data.questions import UnclearError, listed
from recengine.data.sources.packing import Packed
from recengine.errors import InvalidInputError

_BLOCK_CHARACTERS = 2 << 20
_SAMPLE_BYTES = 1 << 18
_PREVIEW_SAMPLES = 64
_ASCII_CELLS = re.compile(rb"[,;\t\r\n](?:[ -~\t\r\n]*[,;\t\r\n])?")

# Given every encoding there is, chardet takes short Western text for Nordic or Welsh.
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_WESTERN = "cp1252"
_WINDOWS = [_WESTERN, "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"]
_WINDOWS += ["cp874", "cp932", "gb18030", "cp949", "big5"]
# By how much chardet's confidence must lead; and by what factor, for a rarer code page or language.
_LEAD, _RARER_FACTOR = 0.001, 3


class Text:
    def __init__(self, packed: Packed, encoding: str | None, is_preview: bool) -> None:
        self._packed, self._is_guessed = packed, encoding is None
        self._sample = b"" if encoding else self._telling_bytes(is_preview)
        self.encoding = codecs.lookup(encoding or self._detect()).name

    def _detect(self) -> str:
        """chardet's first choice, unless it thinks nearly as well of one that gives other text."""
        ranked = chardet.detect_all(
            self._sample, ignore_threshold=True, include_encodings=["ascii", *_UNICODE, *_WINDOWS]
        )
        confidences = {
            codecs.lookup(found["encoding"]).name: found["confidence"]
            for found in ranked
            if found["encoding"]
        }
        if not confidences:
            raise UnclearError(
                "The file is not text, Parquet or an xlsx workbook. Save it as one of these or, "
                "if it is text, set encoding.",
                "encoding",
                _UNICODE,
            )
        best = next(iter(confidences))
        text = self._as(best)
        is_western = best in _WINDOWS and text == self._as(_WESTERN)
        is_usual = is_western and ranked[0]["language"] != "is"  # Turkish passes for Icelandic
        close = confidences[best] / (1 if is_usual else _RARER_FACTOR) - _LEAD
        if rivals := [n for n, c in confidences.items() if c >= close and self._as(n) != text]:
            raise UnclearError(
                f"The file's encoding is unclear: {self._words(best)} in {best}, or "
                f"{self._words(rivals[0])} in {rivals[0]}. Set encoding, or save all of the file "
                "as UTF-8.",
                "encoding",
                list(dict.fromkeys([best, *rivals, *_WINDOWS])),
            )
        return _WESTERN if is_western else best.replace("ascii", "utf-8")

    def _as(self, encoding: str) -> str:
        return self._sample.decode(encoding, "replace")

    def _words(self, encoding: str) -> str:
        words = dict.fromkeys(re.findall(r"\w{0,20}[^\x00-\x7f]\w{0,20}", self._as(encoding)))
        return listed(list(words)[:3])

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
            findings.apply(
                "encoding",
                f"The text was read as {self.encoding}, which gives {self._words(self.encoding)}. "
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
