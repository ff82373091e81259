"""Marking text in a CSV file with an apostrophe, so that a spreadsheet leaves it as it is."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

# Apostrophes that the text already has count too, which is what makes marking reversible.
_FORMULA = r"'*[=+\-@\t\r]"


def escaped(cells: pa.Array, everything: bool = False) -> pa.Array:
    """Marks what would run as a formula; or everything, which also keeps `007` from becoming 7.

    >>> escaped(pa.array(["=1+1", "'=1+1", "'tis", "007"])).to_pylist()
    ["'=1+1", "''=1+1", "'tis", '007']
    """
    marked = r"(?s)^(.)" if everything else f"^({_FORMULA})"
    return pc.replace_substring_regex(cells, marked, r"'\1", max_replacements=1)


def unescaped(cells: pa.Array, everything: bool = False) -> pa.Array:
    """The reverse of `escaped`. Gives the very same array if nothing in it is marked."""
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    is_marked = pc.match_substring_regex(cells, "^'" if everything else f"^'{_FORMULA}")
    if not pc.any(is_marked).as_py():
        return cells
    return pc.if_else(is_marked, pc.utf8_slice_codeunits(cells, 1), cells)


def is_all_marked(header: Sequence[str]) -> bool:
    """A file in which everything is marked shows it in its header. 'this' is quoted, not marked."""
    return all(name.startswith("'") and not name.endswith("'") for name in header)
