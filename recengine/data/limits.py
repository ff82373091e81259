"""The most that a table may hold. Each limit is far above real use."""

from recengine.errors import InvalidInputError

MAX_UNPACKED_BYTES = 16 << 30
MAX_EXPANSION = 200  # real tables pack 3 to 30 times
ANY_EXPANSION_BYTES = 64 << 20
MAX_WORKBOOK_BYTES = 1 << 30
MAX_SHEET_CELLS = 30_000_000
MAX_ROWS = 200_000_000
MAX_COLUMNS = 2_000
MAX_CELL_BYTES = 1 << 20
MAX_ROW_CHARACTERS = 16 << 20
MAX_JSON_VALUE_CHARACTERS = 64 << 20


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > MAX_UNPACKED_BYTES:
        raise InvalidInputError(
            f"The file unpacks to more than the {MAX_UNPACKED_BYTES >> 30} GiB allowed. "
            "Divide its rows among several files."
        )
    if unpacked > max(ANY_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise InvalidInputError(
            f"The file unpacks to more than {MAX_EXPANSION} times its size, which is the most "
            "allowed. If it is a real table, send it unpacked, as CSV."
        )


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InvalidInputError(
            f"There are {count:,} columns, and a table may have {MAX_COLUMNS:,}. "
            "Put related numbers into one vector, and related flags into one set."
        )


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise InvalidInputError(
            f"There are more than the {MAX_ROWS:,} rows allowed. Divide them among several files."
        )
