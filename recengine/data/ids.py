"""Interpreting cells as ids, which stay as written but for spaces around them and a float's `.0`."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array
from recengine.data.cells import MAX_ID_LENGTH, as_text, cast, marks, matches, null_where, refuse
from recengine.data.findings import Findings

_WHOLE_AS_DECIMAL = r"^(-?(?:0|[1-9]\d*))[.,](?:00?|0{4,})$"  # 17.000 may be thousands


def as_ids(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):  # what data frames make of integers with gaps
        exact_up_to = 2 ** (np.finfo(cells.type.to_pandas_dtype()).nmant + 1)
        lossy = "is a floating-point number, which cannot hold this id. Store the ids as text"
        refuse(pc.greater(pc.abs(cells), float(exact_up_to)), lossy)
        cells = cast(null_where(pc.is_nan(cells), cells), pa.int64(), lossy)
    ids = as_text(cells)
    if pa.types.is_decimal(cells.type):
        ids = pc.replace_substring_regex(ids, r"\.0+$", "")
    refuse(
        pc.greater(pc.utf8_length(ids), MAX_ID_LENGTH),
        f"is longer than the {MAX_ID_LENGTH} characters that an id may have",
    )
    if not pc.all(pc.ascii_is_alnum(ids)).as_py():
        _refuse_damaged(ids)
        # How exports keep a spreadsheet from dropping leading zeros.
        ids = pc.replace_substring_regex(ids, r'^="([^"]+)"$', r"\1")
    return ids


def _refuse_damaged(ids: pa.Array) -> None:
    refuse(
        matches(ids, r"[\x00\r\n]"),
        "holds a line break or a NUL character. Look for a stray quote",
    )
    refuse(
        matches(
            ids, r"^\d([.,]\d+)?[Ee]\+\d\d$|^\d{17,}\.0$|^#(N/A|REF!|VALUE!|NAME\?|DIV/0!|###+)$"
        ),
        "is what a spreadsheet leaves of a long id or a failed formula. Export the file again with "
        "this column as text",
    )
    refuse(matches(ids, r'^\[("|\d+(, |\]$))'), "is a list. Write one row for each of its ids")
    # HTTP clients would turn DELETE /shop/items/.. into DELETE /shop/, which erases everything.
    refuse(
        matches(ids, r"^\.\.?$"),
        "cannot be an id, since no URL can name it. Leave the cell empty if the id is unknown",
    )


def without_decimal_zeros(
    ids: pa.Array, column: str, findings: Findings, numbers_with: Callable[[Array], Array]
) -> pa.Array:
    """`17850.0` as `17850`, unless the whole column shows that its ids were never floats."""
    is_marked = marks(pc.ends_with(ids, "0")) & ~marks(pc.ascii_is_alnum(ids))
    if not is_marked.any() or not (is_marked := marks(matches(ids, _WHOLE_AS_DECIMAL))).any():
        return ids
    whole = pc.replace_substring_regex(ids, _WHOLE_AS_DECIMAL, r"\1")
    example, shortened = (column.filter(is_marked)[0].as_py() for column in (ids, whole))
    has_fractions = marks(matches(whole, r"^-?\d+[.,]\d+$")).any()
    would_join = len(whole.unique()) < len(ids.unique())
    if has_fractions or (would_join and marks(matches(ids, r"^0\d+$")).any()):
        message = f"Ids such as {example} were kept as written, since others are no whole numbers."
        findings.apply("decimalIdsKept", message, column, numbers_with(is_marked))
        return ids
    message = f"Ids such as {example} were read as {shortened}, to meet those of other files."
    findings.apply("decimalIds", message, column, numbers_with(is_marked))
    return whole
