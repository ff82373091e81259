"""What the rows of interactions mean: the kind and value of each, and which to leave out."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array
from recengine.data import cells
from recengine.data.coded import Coded
from recengine.data.columns import COUNT_NAMES, QUANTITY_NAMES, RATING_NAMES, plain_name
from recengine.data.feedback import Kind
from recengine.data.questions import UnclearError, listed
from recengine.data.sources import Source
from recengine.errors import InvalidInputError

_UNDOING, _SKIPPED, _UNKNOWN = -1, -2, -3
_NAMES = {
    Kind.DETAIL_VIEW: "view detailview pageview productview viewitem viewed click clicked open read "
    "play played listen watch watched pv visit viewproduct productviewed itemview viewcontent "
    "selectitem productclicked detail",
    Kind.PURCHASE: "purchase purchased buy bought order ordered transaction checkout sale "
    "ordercompleted placedorder",
    Kind.RATING: "rating rate rated review",
    Kind.CART_ADDITION: "cart cartaddition addtocart addcart basket addtobasket addedtocart "
    "productadded cartadd addtobag",
    Kind.BOOKMARK: "bookmark like liked favorite favourite fav wishlist addtowishlist save star "
    "bookmarked saved",
    Kind.VIEW_PORTION: "portion viewportion",
    _UNDOING: "return returned refund refunded cancel cancelled canceled cancellation "
    "removefromcart productremoved removefromwishlist unlike",
    _SKIPPED: "skip",
}
_KINDS = {
    name + plural: kind
    for kind, names in _NAMES.items()
    for name in names.split()
    for plural in ("", "s")
}
_KINDS_AS_CELLS = {name: kind for name, kind in _KINDS.items() if kind != _SKIPPED}
_FEWEST_RATINGS = 20


@dataclass(frozen=True, eq=False)
class Meaning:
    kinds: Array
    values: Array
    left_out: dict[str, Array]
    """The rows that each reason marks."""


def read_meaning(
    source: Source, numbers: Array, names: Coded | None, amounts: Coded | None
) -> Meaning:
    """From the columns of event names and of values, either of which a table may lack."""
    values = np.full(len(numbers), np.nan, np.float32)
    if amounts:
        values = np.array(amounts.read(partial(_as_values, amounts)), np.float32)[amounts.codes]
    weights = None
    if names:
        if source.options.event_kind:
            raise InvalidInputError("eventKind does not apply beside typeColumn. Remove one.")
        kinds, weights = names.read(partial(_as_kinds, names, amounts is not None))
        kinds = kinds[names.codes]
    else:
        kinds = np.full(len(numbers), _only_kind(source, amounts, values), np.int8)

    if amounts:
        _refuse_large_portions(amounts, kinds, values)
        _settle_zero_ratings(amounts, kinds, values)
    is_rating = kinds == Kind.RATING
    is_missing = np.isnan(values) & ~is_rating
    values[is_missing] = 1
    if amounts and not names:  # beside event names, only some kinds have amounts
        message = "Rows without an amount were counted as 1."
        source.findings.apply("missingAmounts", message, amounts.name, numbers[is_missing])
    if amounts:
        message = "An amount of 0 is seen but not liked. To use none, set valueColumn to nothing."
        is_zero = (values == 0) & (kinds >= 0) & ~is_rating
        source.findings.apply("zeroAmounts", message, amounts.name, numbers[is_zero])
    left_out = {
        "an event that undoes another, such as a return": kinds == _UNDOING,
        "skipped by eventNames": kinds == _SKIPPED,
        "a rating without a value": np.isnan(values),
        "a negative amount, such as a return": (values < 0) & (kinds >= 0) & ~is_rating,
    }
    if names and weights is not None:
        values *= weights[names.codes]
    return Meaning(kinds, values, left_out)


def _as_values(column: Coded, distinct: pa.Array) -> pa.Array:
    source, decimal_mark = column.source, column.source.options.decimal_mark
    if not cells.is_text(distinct) or decimal_mark:
        return cells.as_numbers(distinct, decimal_mark)
    text = cells.without_placeholders(cells.as_text(distinct))
    if cells.may_group_by_point(text):
        has_point = pc.match_substring(text, ".")
        if source.may_have_decimal_commas:
            cells.refuse_grouping_points(text)
        where = column.numbers_with(cells.marks(has_point))
        source.findings.apply("decimalPoint", cells.POINT_DOUBT, column.name, where)
    return cells.as_numbers(distinct)


def _as_kinds(column: Coded, has_values: bool, distinct: pa.Array) -> tuple[Array, Array | None]:
    """The kind of each name, and its weight if any is not 1."""
    chosen = {plain_name(name): to for name, to in column.source.options.event_names.items()}
    written = cells.as_text(distinct).fill_null("").to_pylist()
    names = [plain_name(name) for name in written]
    kinds = np.array(
        [_KINDS[chosen[n][0]] if n in chosen else _KINDS_AS_CELLS.get(n, _UNKNOWN) for n in names],
        np.int8,
    )
    unknown = [name for name, kind in zip(written, kinds, strict=True) if kind == _UNKNOWN]
    cells.refuse(
        kinds == _UNKNOWN,
        f"is not a known event type. Give {listed(unknown, 10)} a kind (view, purchase, rating, "
        f"cart, bookmark, portion or skip), as in eventNames={''.join(unknown[:1])[:60]}:view, or "
        "set typeColumn to nothing to read every row alike",
        "eventNames",
    )
    if not has_values:
        problem = "needs a column of ratings. Name it with valueColumn"
        cells.refuse(kinds == Kind.RATING, problem, "valueColumn", column.source.names)
    weights = np.array([chosen[n][1] if n in chosen else 1 for n in names], np.float32)
    cells.refuse(
        np.isin(kinds, (Kind.RATING, Kind.VIEW_PORTION)) & (weights != 1),
        "is a rating or a portion, which takes no weight. Remove its weight from eventNames",
        "eventNames",
    )
    meanings = dict.fromkeys(
        f"{name!r} as {_kind_name(kind)}" + (f" times {weight:g}" if weight != 1 else "")
        for name, kind, weight in zip(written[:30], kinds, weights, strict=False)
    )
    message = f"Event names were read so: {', '.join(meanings)}."
    column.source.findings.apply("eventNames", message, column.name)
    return kinds, weights if (weights != 1).any() else None


def _kind_name(kind: int) -> str:
    return _NAMES[kind].split()[0]


def _only_kind(source: Source, column: Coded | None, values: Array) -> int:
    """The kind of every row, in a table without event names."""
    options = source.options
    if options.event_names:
        raise UnclearError(
            f"eventNames needs a column of names among {listed(source.names)}. Name it with "
            "typeColumn.",
            "typeColumn",
            source.names,
        )
    if options.event_kind == "rating" and column is None:
        raise UnclearError(
            f"Ratings need a column among {listed(source.names)}. Name it with valueColumn.",
            "valueColumn",
            source.names,
        )
    if options.event_kind:
        return _KINDS[options.event_kind]
    kind, name = Kind.DETAIL_VIEW, plain_name(column.name.partition("(")[0]) if column else ""
    if column is None:
        reason = "no column holds event names or values"
    elif RATING_NAMES.fullmatch(name) or QUANTITY_NAMES.fullmatch(name):
        kind = Kind.RATING if RATING_NAMES.fullmatch(name) else Kind.PURCHASE
        reason = f"a column is named {column.name!r}"
    elif not COUNT_NAMES.fullmatch(name) and _look_like_ratings(values):
        kind, reason = Kind.RATING, f"the values of {column.name!r} look like stars"
    else:
        reason = f"{column.name!r} was taken to hold counts"
    source.findings.apply(
        "eventKind",
        f"Every row was read as a {_kind_name(kind)}, since {reason}. To change that, set eventKind.",
    )
    return kind


def _look_like_ratings(values: Array) -> bool:
    """Stars are few, and most are high. Counts are mostly 1."""
    known = values[~np.isnan(values)]
    if len(known) < _FEWEST_RATINGS or known.min() < 0 or known.max() > 10 or (known % 0.5).any():
        return False
    given = known[known > 0]
    return bool(len(given) and given.min() < given.max() and np.median(given) > given.max() / 2)


def _refuse_large_portions(column: Coded, kinds: Array, values: Array) -> None:
    rows = np.flatnonzero((kinds == Kind.VIEW_PORTION) & (values > 1))[:1]
    if len(rows):
        first = Coded(column.source, column.column, column.at(rows), rows * 0, column.numbers[rows])
        first.read(lambda _: cells.refuse(np.array([True]), "is not a portion from 0 to 1"))


def _settle_zero_ratings(column: Coded, kinds: Array, values: Array) -> None:
    is_rating = kinds == Kind.RATING
    is_zero, findings = is_rating & (values == 0), column.source.findings
    if column.source.options.zero_is_unrated:
        kinds[is_zero], values[is_zero] = Kind.DETAIL_VIEW, 1
        message = "Ratings of 0 were read as views."
        findings.apply("zeroIsUnrated", message, column.name, column.numbers[is_zero])
    elif is_zero.any() and values[is_rating].max() >= 5 and is_zero.sum() > is_rating.sum() / 5:
        message = (
            "Ratings of 0 were read as the worst rating, and there are many. If 0 means not rated, "
            "set zeroIsUnrated=true."
        )
        findings.apply("zeroRatings", message, column.name, column.numbers[is_zero])
