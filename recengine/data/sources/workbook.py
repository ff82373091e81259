"""xlsx workbooks. openpyxl streams the cells, which become text like that of a CSV file."""

import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, time
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from recengine.data import limits
from recengine.data.questions import UnclearError, listed
from recengine.data.read_options import ReadOptions
from recengine.data.sources.base import Batch, Merit, Source
from recengine.data.sources.headers import adopt, find_header, rows_to_search
from recengine.data.sources.packing import Packed, damage_explained
from recengine.errors import InvalidInputError

_Row: TypeAlias = tuple[int, list[str]]

_BATCH_ROWS = 1 << 12
_SHEET_ROWS = 1 << 20  # the format's own limit
_PADDED = re.compile("00+")
# openpyxl raises whatever a damaged part happens to cause.
_FAULTS = (LookupError, ValueError, TypeError, SyntaxError, AttributeError)

# About styles, validation rules and other parts that reading has no use for.
warnings.filterwarnings("ignore", module="openpyxl")


class WorkbookSource(Source):
    file_options = ("header", "sheet")

    def __init__(self, packed: Packed, options: ReadOptions) -> None:
        super().__init__(options, {"format": "xlsx"} | packed.description, "row")
        self._packed = packed
        self._body: Iterator[_Row] = iter(())

    def _open_sheets(self) -> dict[str, Any]:
        import openpyxl  # noqa: PLC0415 - slow to import, and seldom needed

        file = self.resources.enter_context(self._packed.seekable())
        _check_parts(zipfile.ZipFile(file))
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        self.resources.callback(book.close)
        return {sheet.title: sheet for sheet in book.worksheets}

    def _find_names(self, merit: Merit) -> list[str]:
        wanted, found = self.options.sheet, {}
        with damage_explained(*_FAULTS):
            sheets = self._open_sheets()
            for name, sheet in sheets.items():
                if name == wanted or (wanted is None and sheet.sheet_state == "visible"):
                    rows = _rows(sheet)
                    top = list(itertools.islice(rows, rows_to_search(self.options)))
                    width = max((len(cells) for _, cells in top), default=0)
                    if top := [(row, _padded(cells, width)) for row, cells in top]:
                        found[name] = find_header(top, merit, self.options), top, rows
        if not found and wanted is None:
            raise InvalidInputError("The file is empty: no sheet has any cells.")
        fitting = [name for name, (header, *_) in found.items() if header.merit > 1] or list(found)
        if len(fitting) != 1:
            problem = (
                f"No sheet named {wanted!r} has cells" if wanted else "Several sheets have rows"
            )
            choices = fitting or list(sheets)
            raise UnclearError(
                f"{problem}. Choose one of {listed(choices)} with sheet.", "sheet", choices
            )
        self.description["sheet"] = name = fitting[0]
        if others := [other for other in found if other != name]:
            self.findings.apply("sheet", f"The sheet {name!r} was read, and not {listed(others)}.")
        header, top, rows = found[name]
        self._body = itertools.chain(top[header.body :], rows)
        return adopt(header, top, self)

    def batches(self) -> Iterator[Batch]:
        with damage_explained(*_FAULTS):
            while part := list(itertools.islice(self._body, _BATCH_ROWS)):
                padded = [_padded(cells, len(self.names)) for _, cells in part]
                # Many cells can share one long text, which then grows with each.
                limits.check_unpacked(sum(map(len, itertools.chain(*padded))) // 4, packed=0)
                columns = [pa.array(cells, pa.string()) for cells in zip(*padded, strict=True)]
                yield pa.record_batch(columns, self.names), np.array([row for row, _ in part])


def _check_parts(archive: zipfile.ZipFile) -> None:
    parts = archive.infolist()
    if not any(re.fullmatch(r"xl/workbook\d*\.xml", part.filename) for part in parts):
        raise InvalidInputError(
            "The file is an archive or a document, but no xlsx workbook. Save it as xlsx or CSV."
        )
    size = sum(part.file_size for part in parts)  # zipfile reads no more than a part declares
    limits.check_unpacked(size, sum(part.compress_size for part in parts))
    if size > limits.MAX_WORKBOOK_BYTES:
        raise InvalidInputError(
            f"The workbook unpacks to more than the {limits.MAX_WORKBOOK_BYTES >> 30} GiB allowed. "
            "Save its sheet as CSV."
        )


def _rows(sheet: Any) -> Iterator[_Row]:
    """The rows that are not blank, with their numbers."""
    sheet.reset_dimensions()  # some programs state too few
    cell_count = 0
    for number, row in enumerate(sheet.iter_rows(), start=1):
        cell_count += len(row)
        if number > _SHEET_ROWS or cell_count > limits.MAX_SHEET_CELLS:
            raise InvalidInputError(
                f"The sheet has more than the {_SHEET_ROWS:,} rows or {limits.MAX_SHEET_CELLS:,} "
                "cells allowed, counting empty ones with a format. Save it as CSV."
            )
        cells = ["" if cell.value is None else _text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        limits.check_columns(len(cells))
        if cells:
            yield number, cells


def _padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * (width - len(cells)))[:width]


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, date | time):
        return value.isoformat()
    if type(value) not in (int, float):
        return str(value).lower()
    if not abs(value) < 1e15:
        return f"{value:.16E}"  # a sheet keeps 15 digits, so this must not pass for an id
    if value != int(value):
        return f"{value:.15g}"
    is_padded = cell.has_style and _PADDED.fullmatch(cell.number_format or "")
    return str(int(value)).zfill(len(cell.number_format) if is_padded else 0)
