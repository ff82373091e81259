"""What a table's rows come to mean, and what is reported about them."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from recengine import Dataset, InvalidInputError
from recengine.data import coded
from recengine.data import preview as previews
from recengine.data.events import read_events
from recengine.data.feedback import Kind
from recengine.data.id_overlap import id_overlap
from recengine.data.questions import NoRowsError
from recengine.data.sources import BatchSource, FrameSource, ReadOptions, open_source
from recengine.data.vocabulary import Vocabulary
from tests.library.examples import events_of

ORDERS = """\
InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country
1,A1,Blue mug,6,12/1/2010 8:26,2.5,501.0,France
1,A1,Blue mug,2,12/1/2010 8:26,2.5,501.0,France
2,A1,damaged,1,12/13/2010 9:00,9,502.0,Spain
C3,B2,Red pot,-1,12/13/2010 9:05,4,503.0,Spain
4,B2,Red pot,1,12/14/2010 9:05,4,,Spain
5,007,,1,12/14/2010 10:00,1,502.0,Spain
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "orders").write_text(ORDERS)
    return tmp_path / "orders"


def read(frame, **options):
    return read_events(FrameSource(frame, ReadOptions.parse(options)))


def rules(events):
    return {entry["rule"]: entry.get("examples") for entry in events.report["applied"]}


def with_ids(**columns):
    count = len(next(iter(columns.values())))
    return {"user": [f"u{n:02}" for n in range(count)], "item": ["x"] * count} | columns


def test_a_shops_export_needs_no_options_and_every_row_is_accounted_for(path):
    events = read_events(open_source(path, ReadOptions()))
    report = events.report
    assert [event[:4] for event in events_of(Dataset.from_events(events))] == [
        ("501", "A1", Kind.PURCHASE, 8),
        ("502", "007", Kind.PURCHASE, 1),
        ("502", "A1", Kind.PURCHASE, 1),
    ]
    assert (report["rows"], report["merged"], report["mergedExamples"]) == (6, 1, ["line 3"])
    assert [entry["examples"] for entry in report["skipped"]] == [["line 6"], ["line 5"]]
    assert rules(events).keys() == {"decimalIds", "monthFirst", "eventKind"}
    assert [entry["column"] for entry in report["skippedColumns"]] == ["InvoiceNo", "Country"]


def test_columns_that_describe_the_item_fill_what_a_catalogue_lacks(path):
    data = Dataset.read(path)
    assert data.item_properties.to_rows() == [
        {"Description": "Blue mug", "UnitPrice": 2.5},
        {"Description": None, "UnitPrice": 1.0},
    ]
    data = data.with_items({"sku": ["A1", "007"], "UnitPrice": [3, None]})
    assert data.item_properties.columns["UnitPrice"].to_pylist() == [3, 1]
    assert Dataset.read(path, property_columns="Country").item_properties.types == {
        "Country": "string"
    }
    assert not Dataset.read(path, property_columns="").item_properties.types


def test_a_describing_column_that_does_not_fit_its_property_is_left_out(path):
    declared = {"description": "int", "unit_price": "string"}
    events = read_events(open_source(path, ReadOptions()), declared)
    assert events.item_properties.to_rows() == [{"unit_price": "2.5"}, {"unit_price": "1"}]
    assert "line 2, column 'Description'" in events.report["skippedColumns"][0]["reason"]


@pytest.mark.parametrize(
    ("names", "roles"),
    [
        ("id,userId,movieId,order_id", {"user": "userId", "item": "movieId"}),
        ("USER_ID,username,Product,product-id", {"user": "USER_ID", "item": "product-id"}),
        ("Customer No.,trackid,paid", {"user": "Customer No.", "item": "trackid"}),
        ("user,movie,Qty,Amount", {"user": "user", "item": "movie", "value": "Qty"}),
        (
            "user,item,Time (UTC),release_date",
            {"user": "user", "item": "item", "timestamp": "Time (UTC)"},
        ),
        ("session_id,isbn", {"user": "session_id", "item": "isbn", "session": "session_id"}),
    ],
)
def test_columns_are_found_by_their_usual_names(names, roles):
    assert read({name: ["1"] for name in names.split(",")}).report["columns"] == roles


@pytest.mark.parametrize(
    ("written", "ids", "rule"),
    [
        (["17850.0", "0.0", "12,0", "A1"], ["17850", "0", "12", "A1"], "decimalIds"),
        (["17850.0", "17850", " 17850 "], ["17850"], "decimalIds"),
        ([17850.0], ["17850"], "decimalIds"),
        ([Decimal("17.000")], ["17"], None),
        (["1.0", "1.1", "1.10"], ["1.0", "1.1", "1.10"], "decimalIdsKept"),
        (["007", "7", "7.0"], ["007", "7", "7.0"], "decimalIdsKept"),
        (["007", "7", "17.000"], ["007", "7", "17.000"], None),
        (["NULL", "ann"], ["NULL", "ann"], "placeholderIds"),
    ],
)
def test_an_id_changes_only_by_a_floats_ending_and_that_is_reported(written, ids, rule):
    events = read({"user": written, "item": ["x"] * len(written)})
    assert events.user_ids.ids.to_pylist() == ids
    assert rules(events).keys() - {"eventKind"} == {rule} - {None}


def test_ids_that_stand_for_nobody_can_be_named():
    events = read({"user": ["NULL", "ann"], "item": ["x", "y"]}, anonymous_ids="NULL,guest")
    assert (events.user_ids.ids.to_pylist(), events.item_ids.ids.to_pylist()) == (["ann"], ["y"])
    assert events.report["skipped"] == [{"reason": "no user id", "rows": 1, "examples": ["row 1"]}]


def test_event_names_map_to_kinds_and_weights_and_returns_are_left_out():
    frame = with_ids(event=["Add To Cart", "share", "logout", "refund", "view"])
    with pytest.raises(InvalidInputError, match="Give 'share', 'logout' a kind"):
        read(frame)
    events = read(frame, event_names="Share:bookmark:2.5,logout:skip,view:purchase")
    assert events.columns["kinds"].tolist() == [Kind.CART_ADDITION, Kind.BOOKMARK, Kind.PURCHASE]
    assert events.columns["values"].tolist() == [1, 2.5, 1]
    assert [entry["examples"] for entry in events.report["skipped"]] == [["row 4"], ["row 3"]]


@pytest.mark.parametrize(
    ("values", "options", "kind"),
    [
        ([4, 5, 3, 1, 4], {}, Kind.RATING),
        ([1, 1, 2, 1, 5], {}, Kind.DETAIL_VIEW),
        ([4, 5, 3, 1, 4], {"event_kind": "purchase"}, Kind.PURCHASE),
    ],
)
def test_values_whose_name_says_nothing_are_stars_only_if_they_look_so(values, options, kind):
    assert set(read(with_ids(n=values * 4), value_column="n", **options).columns["kinds"]) == {kind}


def test_amounts_of_zero_and_times_that_are_none_are_pointed_out():
    found = rules(read(with_ids(count=[0, 2], time=[30, 95])))
    assert (found["zeroAmounts"], "smallTimes" in found) == (["row 1"], True)


def test_many_ratings_of_zero_are_pointed_out_and_can_be_read_as_views():
    frame = with_ids(rating=[0, 0, 9])
    assert rules(read(frame))["zeroRatings"] == ["row 1", "row 2"]
    assert Dataset.from_frame(frame).histories.feedback.scale == (0, 10)
    histories = Dataset.from_frame(frame, zero_is_unrated=True).histories
    assert histories.kinds.tolist() == [Kind.DETAIL_VIEW, Kind.DETAIL_VIEW, Kind.RATING]
    assert histories.feedback.scale == (1, 10)


@pytest.mark.parametrize(("mark", "value"), [(".", 1200), (",", 1.2)])
def test_the_decimal_mark_can_be_given(mark, value):
    frame = with_ids(qty=["1,200"], price=["1,200"])
    events = read(frame, decimal_mark=mark)
    assert events.columns["values"].tolist() == pytest.approx([value])
    assert events.item_properties.to_rows() == [{"price": value}]


def test_batches_of_a_query_merge_like_rows_counted_one_by_one(monkeypatch):
    monkeypatch.setattr(coded, "_WAITING_BYTES", 0)
    rng = np.random.default_rng(0)
    table = pa.table(
        {name: rng.integers(1, 6, 2000) for name in ("user", "item", "value", "time")}
        | {"type": rng.choice(["buy", "rate", "return"], 2000)}
    )
    expected = {}
    for row in table.to_pylist():
        kind = {"buy": Kind.PURCHASE, "rate": Kind.RATING}.get(row["type"])
        key = str(row["user"]), str(row["item"]), kind, row["time"] * 10**6
        expected[key] = row["value"] + (expected.get(key, 0) if kind == Kind.PURCHASE else 0)
    source = BatchSource(table.column_names, iter(table.to_batches(97)), ReadOptions())
    found = events_of(Dataset.from_events(read_events(source)))
    assert found == sorted((*key[:3], value, key[3]) for key, value in expected.items() if key[2])
    with pytest.raises(NoRowsError):
        read_events(BatchSource(table.column_names, [], ReadOptions()))


@pytest.mark.parametrize("waiting_bytes", [0, 1000])
def test_ids_stay_as_written_when_text_follows_batches_of_integers(monkeypatch, waiting_bytes):
    monkeypatch.setattr(coded, "_WAITING_BYTES", waiting_bytes)
    ids = ["7", "0", "7", "007", "9" * 19, "7", "+7"]
    batches = pa.table({"user": ids, "item": ids}).to_batches(1)
    events = read_events(BatchSource(["user", "item"], batches, ReadOptions()))
    assert events.user_ids.at(events.users) == ["7", "0", "007", "9" * 19, "+7"]
    assert events.columns["values"].tolist() == [3, 1, 1, 1, 1]


def test_a_preview_shows_the_reading_of_the_first_rows_alone(path, monkeypatch):
    assert previews.preview(path, "interactions", {})["complete"]
    monkeypatch.setattr(previews, "_SAMPLED_ROWS", 3)
    path.write_text(ORDERS + "6,A1,,oops,,,9,\n")
    shown = previews.preview(path, "interactions", {})
    assert shown["file"] == {"format": "csv", "encoding": "utf-8", "separator": ",", "header": 1}
    assert (shown["complete"], shown["question"], shown["report"]["rows"]) == (False, None, 3)
    assert shown["rows"][0] == {"user": "501", "item": "A1", "kind": "purchase", "value": 8} | {
        "timestamp": "2010-12-01T08:26:00Z"
    }
    roles = [column["role"] for column in shown["columns"]]
    assert roles == [None, "item", "property", "value", "timestamp", "property", "user", None]


def test_a_preview_with_a_question_still_shows_the_columns(path):
    shown = previews.preview(path, "interactions", {"userColumn": "who"})
    assert shown["question"]["option"] == "userColumn"
    assert shown["columns"][0] == {"name": "InvoiceNo", "role": None, "examples": ["1", "1", "2"]}


NUMBERS = [str(number) for number in range(1000, 1040)]


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        ('"0{}"', "{}", "stray quotes and lost leading zeros: the file has '\"01000\"'"),
        ("{}", "00{}", "by lost leading zeros:"),
        ("{}", "{}.0", "by a decimal ending:"),
        ("ab-{}", "AB-{}", "by upper and lower case:"),
        ("0-{}-X", "0{}X", "by hyphens, spaces or other marks:"),
        ("é{}", "e{}", "by accents"),
        ("Ã©{}x", "é{}x", "their encoding:"),
        ("sku_{}", "{}", "by a prefix:"),
    ],
)
def test_ids_that_should_meet_and_do_not_get_their_cause(ours, theirs, cause):
    overlap = id_overlap(*(Vocabulary([*map(form.format, NUMBERS)]) for form in (ours, theirs)))
    assert (overlap["shared"], overlap["wouldShare"]) == (0, 40)
    assert cause in overlap["cause"]


def test_ids_that_meet_or_are_merely_new_get_no_false_cause():
    stored = Vocabulary(NUMBERS[:30])
    assert id_overlap(Vocabulary(NUMBERS[15:]), stored) == {"ids": 25, "stored": 30} | {
        "shared": 15,
        "cause": None,
    }
    assert id_overlap(stored, Vocabulary([]))["cause"] is None
    users, items = (Vocabulary([letter + number for number in NUMBERS]) for letter in "ui")
    assert "different things" in id_overlap(users, items)["cause"]
