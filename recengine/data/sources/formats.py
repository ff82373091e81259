"""Choosing a file's format by its first bytes, since an upload has no name."""

import re
from contextlib import closing
from pathlib import Path

from recengine.data.read_options import ReadOptions
from recengine.data.sources.base import Source
from recengine.data.sources.delimited import DelimitedSource
from recengine.data.sources.packing import ZIP_START, Packed
from recengine.data.sources.records import NOTE, JsonSource
from recengine.data.sources.text import Text
from recengine.data.sources.typed import ParquetSource
from recengine.data.sources.workbook import WorkbookSource
from recengine.errors import InvalidInputError

_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an Excel workbook in the old format, or one with a password",
    rb"%PDF": "a PDF",
    rb"SQLite format": "a SQLite database",
    rb"(?s).{257}ustar": "a tar archive",
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": "packed as 7z, RAR or Zstandard",
    rb"\x1f\x8b": "packed twice",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": "XML or a web page",
}
_JSON = re.compile(rf"(?:\s|{NOTE})*+" r'(?:\{\s*["}\']|(\[)\s*(?:[{\[]|\]\s*$))')


def open_source(path: Path, options: ReadOptions, most_rows: int | None = None) -> Source:
    """With `most_rows`, only the start of the file is read."""
    packed = Packed(path, options.member)
    with packed.stream() as stream:
        start = stream.read(512)
    for pattern, name in _OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise InvalidInputError(f"The file is {name}. Save it as CSV, xlsx, JSON or Parquet.")
    source: Source
    if start.startswith(b"PAR1"):
        source = ParquetSource(packed, options)
    elif start.startswith(ZIP_START):
        source = WorkbookSource(packed, options)
    else:
        source = _text_source(packed, options, is_preview=most_rows is not None)
    source.most_rows = most_rows
    return source


def _text_source(packed: Packed, options: ReadOptions, is_preview: bool) -> Source:
    text = Text(packed, options.encoding, is_preview)
    description = packed.description | {"encoding": text.encoding}
    with closing(text.blocks()) as blocks:
        opening = _JSON.match(next(blocks, ""))
    if opening:
        return JsonSource(text, bool(opening[1]), options, description)
    return DelimitedSource(text, options, description)
