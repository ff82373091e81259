import gzip
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.sparse as sp

from recengine import Dataset, InvalidInputError, train
from recengine.data import sources
from recengine.data.events import read_events
from recengine.data.feedback import Kind
from recengine.data.histories import NO_TIME
from tests.library.examples import events_of

CLEAN = """\
user_id,item_id,type,value,timestamp
ann,café,purchase,2,2024-03-31 18:05:00
José,007,rating,4.5,2024-01-02 09:30:00
ann,green tea,view,1200,2024-02-13 00:15:00
"""
HEADER, BODY = CLEAN.split("\n", 1)


def microseconds(*parts):
    return round(datetime(*parts, tzinfo=UTC).timestamp() * 1e6)


EXPECTED = [
    ("José", "007", Kind.RATING, 4.5, microseconds(2024, 1, 2, 9, 30)),
    ("ann", "café", Kind.PURCHASE, 2, microseconds(2024, 3, 31, 18, 5)),
    ("ann", "green tea", Kind.DETAIL_VIEW, 1200, microseconds(2024, 2, 13, 0, 15)),
]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def times_of(*cells, **options):
    frame = {"user": range(len(cells)), "item": range(len(cells)), "time": list(cells)}
    return Dataset.from_frame(frame, **options).histories.times.tolist()


def by_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SEMICOLONS = CLEAN.replace(",", ";")
AS_PEOPLE_SAVE_IT = {
    "clean": CLEAN,
    "gzipped": gzip.compress(CLEAN.encode()),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": by_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "empty last column": by_line(lambda line: line + ","),
    "reversed columns": by_line(lambda line: ",".join(line.split(",")[::-1])),
    "note with a line break": by_line(lambda line: line + ',"a\nb"').replace('"a\nb"', "note", 1),
    "title rows": "Orders, all shops\nsep=,\n\n" + CLEAN,
    "header in words": "Customer ID,Product,Event Type,Amount,Created At\n" + BODY,
    "blank rows": f"{HEADER}\n\n  \n{BODY},,,,\n,,\n",
    "total row": CLEAN + "Total,,,1206.5,\n",
    "header twice": CLEAN + HEADER,
    "decimal comma": SEMICOLONS.replace("4.5", "4,5").replace("1200", "1.200"),
    "thousands comma": CLEAN.replace("1200", '"1,200"'),
    "thousands space": SEMICOLONS.replace("1200", "1\u00a0200"),
    "other event names": CLEAN.replace("purchase", "Bought").replace("view", "page_view"),
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved, form):
    assert events_of(Dataset.read(saved(AS_PEOPLE_SAVE_IT[form]))) == EXPECTED


def test_frames_and_parquet_read_like_the_file(saved, tmp_path):
    types = {"item_id": str, "type": "category", "user_id": "category"}
    frame = pd.read_csv(saved(CLEAN), dtype=types, parse_dates=["timestamp"])
    zoned = frame.assign(timestamp=frame.timestamp.dt.tz_localize(UTC).dt.tz_convert("Asia/Tokyo"))
    pyarrow.parquet.write_table(pa.table(frame), tmp_path / "parquet", row_group_size=2)

    for table in (frame, zoned, pa.table(frame), frame.to_dict("list")):
        assert events_of(Dataset.from_frame(table)) == EXPECTED
    assert events_of(Dataset.read(tmp_path / "parquet")) == EXPECTED


def test_ids_that_look_like_numbers_or_gaps_are_returned_as_written(saved):
    ids = ["007", "7", "7.0", "NA", "null", "1234567890123456789"]
    data = Dataset.read(saved("user,item\n" + "".join(f"{id_},{id_}\n" for id_ in ids)))

    for id_, items in zip(ids, train(data).recommend(ids), strict=True):
        assert sorted(items) == sorted(set(ids) - {id_})


def test_integer_ids_that_a_frame_turned_into_floats_are_integers_again():
    data = Dataset.from_frame(pd.DataFrame({"user": [17850, None, 3], "item": [1, 2, 3]}))
    assert [event[:2] for event in events_of(data)] == [("17850", "1"), ("3", "3")]
    with pytest.raises(InvalidInputError, match="Store the ids as text"):
        Dataset.from_frame({"user": [1e18], "item": [1]})


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-31T18:05:00Z", "2024-03-31 18:05", "2024-03-31 18:05:00 UTC"),
        *("2024-03-31T20:05:00+02:00", "2024-03-31T13:05:00.000000000-0500", "20240331180500"),
        *(1711908300, "1711908300.0", 1711908300000, 1711908300000000, 1711908300000000000),
        *("31/03/2024 18:05", "3/31/2024 6:05:00 PM", "31.3.2024, 18:05", "2024/3/31 18:05"),
        *("31 Mar 2024 18:05", "31-MAR-2024 18:05", "March 31, 2024 6:05pm", "45382.7534722222"),
        *("2024-03-31 06:05 PM", "3/31/24 18:05", "31-Mar-24 18:05", "31. März 2024 18:05"),
        *("Sun, 31 Mar 2024 18:05:00 GMT", "Sun Mar 31 2024 20:05:00 GMT+0200 (CEST)"),
        *("31 de marzo de 2024, 18:05", "March 31st, 2024 at 6:05\u202fp.m.", "202403311805"),
        *("2024-03-31 20:05:00 +0200", "2024-03-31 20:05:00+02", "2024-03-31 18:05:00,000"),
        *("2024年3月31日 18:05", "20240331T180500Z", "1711908300,0", "03.31.2024 18:05"),
    ],
)
def test_each_spelling_of_a_time_is_the_same_moment(cell):
    assert times_of(cell, None) == [microseconds(2024, 3, 31, 18, 5), NO_TIME]


@pytest.mark.parametrize("cell", ["2024-03-04", 20240304, "4 Mar 2024", 45355, date(2024, 3, 4)])
def test_a_date_is_its_midnight(cell):
    assert times_of(cell) == [microseconds(2024, 3, 4)]


@pytest.mark.parametrize("cell", [20240331180500, 20240331180500.0, "202403311805"])
def test_a_gap_among_compact_times_does_not_make_them_epoch_times(cell):
    assert times_of(cell, cell, type(cell)(0)) == [*[microseconds(2024, 3, 31, 18, 5)] * 2, NO_TIME]
    with pytest.raises(InvalidInputError, match=r"row 3.*YYYYMMDD"):
        times_of(cell, cell, type(cell)(20241399))


@pytest.mark.parametrize("zone", [" (PST)", "[Europe/Paris]", " PST"])
def test_a_zone_without_its_offset_is_not_taken_for_utc(zone):
    with pytest.raises(InvalidInputError, match="not a time"):
        times_of(f"2024-03-31 18:05:00{zone}")


def test_twelve_am_is_midnight_and_twelve_pm_noon():
    found = times_of("1/13/2024 12:30 AM", "1/13/2024 12:30 PM", "1/13/2024 9:30 am", "N/A")
    assert found == [*(microseconds(2024, 1, 13, hour, 30) for hour in (0, 12, 9)), NO_TIME]


def test_a_date_that_reads_both_ways_needs_the_option():
    with pytest.raises(InvalidInputError, match=r"row 1, column 'time': '1/2/2024'.*dayFirst"):
        times_of("1/2/2024")
    assert times_of("1/2/2024", day_first=True) == [microseconds(2024, 2, 1)]
    assert times_of("1/2/2024", day_first=False) == [microseconds(2024, 1, 2)]


@pytest.mark.parametrize("cell", ["01.02.2024", "01-02-2024", "1/2/24"])
def test_no_spelling_of_such_a_date_is_guessed(cell):
    with pytest.raises(InvalidInputError, match="day or its month first"):
        times_of(cell)


def test_a_short_year_that_could_stand_first_is_asked_about():
    with pytest.raises(InvalidInputError, match=r"year first or last.*dateFormat"):
        times_of("24/03/15", "24/03/16")
    assert times_of("15/03/24", "16/03/24")[0] == microseconds(2024, 3, 15)


@pytest.mark.parametrize(
    ("date_format", "cell"),
    [
        ("DD/MM/YYYY", "01/02/2024 18:05"),
        ("MM/dd/yyyy hh:mm a", "02/01/2024 06:05 PM"),
        ("%y/%m/%d %Hh%M", "24/02/01 18h05"),
        ("%H:%M:%S.%f%z %d %B %Y", "19:05:00.0+01:00 1 February 2024"),
        ("DDMMYYYY", "01022024 18:05"),
        ("DD/MM/YYYY", "2024-02-01T18:05:00"),
        ("milliseconds", 1706810700000),
    ],
)
def test_a_date_format_says_how_to_read_a_time(date_format, cell):
    assert times_of(cell, None, date_format=date_format) == [
        microseconds(2024, 2, 1, 18, 5),
        NO_TIME,
    ]


def test_a_date_format_overrules_what_the_cells_suggest():
    assert times_of(45355, 20240304, date_format="milliseconds") == [45_355_000, 20_240_304_000]
    with pytest.raises(InvalidInputError, match=r"row 2.*does not fit the dateFormat"):
        times_of("1/2/2024", "1.2.2024", date_format="D/M/YYYY")


def test_a_date_and_a_time_of_day_in_two_columns_are_one_time(saved):
    data = Dataset.read(saved("user,item,Date,Time\na,x,31/03/2024,6:05 PM\nb,x,01/04/2024,\n"))
    expected = [microseconds(2024, 3, 31, 18, 5), microseconds(2024, 4, 1)]
    assert data.histories.times.tolist() == expected


def test_the_last_row_can_settle_the_dates_and_numbers_of_the_first(monkeypatch):
    monkeypatch.setattr(sources.typed, "_BATCH_ROWS", 1)
    assert times_of("1/2/2024", "13/2/2024")[0] == microseconds(2024, 2, 1)
    frame = {"user": ["a", "b"], "item": ["x", "x"], "count": ["1,200", "0,5"]}
    assert Dataset.from_frame(frame).histories.values.tolist() == pytest.approx([1.2, 0.5])


def test_what_early_rows_show_about_times_holds_for_later_batches(monkeypatch):
    monkeypatch.setattr(sources.typed, "_BATCH_ROWS", 1)
    assert times_of("13/2/2024", "1/2/2024")[1] == microseconds(2024, 2, 1)
    assert times_of(5, 45355) == [5_000_000, 45_355_000_000]
    with pytest.raises(InvalidInputError, match="row 2"):
        times_of("13/2/2024", "2/13/2024")


def test_columns_with_unusual_names_can_be_named_or_switched_off(saved):
    path = saved("who,what,n,type\nann,tea,3,organic\n")
    options = {"user_column": "who", "item_column": "What", "value_column": "n", "type_column": ""}
    assert events_of(Dataset.read(path, **options)) == [("ann", "tea", 0, 3, NO_TIME)]


def test_sessions_stand_in_for_missing_users(saved):
    data = Dataset.read(saved("SessionId\tItemId\n1\ttea\n1\tjam\n2\ttea\n"))
    assert [event[:2] for event in events_of(data)] == [("1", "jam"), ("1", "tea"), ("2", "tea")]


def test_rows_that_are_left_out_or_merged_are_reported_with_their_lines(saved):
    rows = 'user,item,quantity,note\na,x,2,"two\nlines"\n,x,1,\n\na,x,,\na,y,-1,\nb,,1,\n'
    events = read_events(sources.open_source(saved(rows), sources.ReadOptions()))

    assert events.columns["values"].tolist() == [3]
    assert {entry["rule"]: entry for entry in events.report["applied"]}["missingAmounts"][
        "rows"
    ] == 1
    assert (events.report["rows"], events.report["merged"]) == (5, 1)
    assert {entry["reason"]: entry["examples"] for entry in events.report["skipped"]} == {
        "no user id": ["line 4"],
        "a negative amount, such as a return": ["line 7"],
        "no item id": ["line 8"],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("4.5", "good"), "line 3, column 'value': 'good' is not a number"),
        (CLEAN.replace("4.5", "inf"), "line 3, column 'value': 'inf' is not a number"),
        ('user,item,count\na,x,"1,200"\n', "line 2, column 'count': '1,200' is not a number"),
        (CLEAN.replace("02-13", "02-30"), "line 4, column 'timestamp': '2024-02-30.*not a time"),
        (CLEAN.replace("2024-02", "1960-02"), "line 4, column 'timestamp'.*before 1970"),
        (CLEAN.replace("view", "wink"), "line 4, column 'type': 'wink' is not a known event"),
        (CLEAN.replace("view", "portion"), "line 4, column 'value'.*from 0 to 1"),
        ("user,item,type\na,x,rating\n", "line 2, column 'type'.*valueColumn"),
        (CLEAN.replace("007", "1.23457E+18"), "line 3, column 'item_id'.*spreadsheet"),
        (CLEAN.replace("007", "x" * 600), "line 3, column 'item_id'.*512 characters"),
        (CLEAN.replace("007", "0\x007"), "NUL character on line 3"),
        (CLEAN.replace("green tea", "tea, green"), "line 4 has 6 cells, but the header has 5"),
        (CLEAN.replace("007", '"007'), "starts on line 3.*Close its quotes"),
        ('user,item,note\na,x,"5 inch\nb,y,\n', "starts on line 2.*Close its quotes"),
        ("1,2\n3,4\n", "No user column.*no header.*userColumn"),
        ("user,sku,product\na,b,c\n", "'sku', 'product' could be the item column.*itemColumn"),
        (HEADER, "one line.*--data-binary"),
        (HEADER + "\n", "no interactions below the header"),
        ("user,item\n,x\n", "no interactions.*no user id"),
        ("", "The file is empty"),
        (b"PK\x03\x04....", "damaged or incomplete"),
        (b"PAR1....", "damaged or incomplete"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged or incomplete"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_a_fault_is_reported_with_its_place_and_cause(saved, content, message):
    with pytest.raises(InvalidInputError, match=message):
        Dataset.read(saved(content))


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        (b"a,x,oops", "line 5002, column 'count'"),
        (b"a", "line 5002 has"),
        (b"\xe9,x,1", "encoding"),
    ],
)
def test_a_fault_far_into_a_gzipped_file_is_still_found(saved, monkeypatch, last_row, message):
    monkeypatch.setattr(sources.text, "_BLOCK_CHARACTERS", 1024)
    with pytest.raises(InvalidInputError, match=message):
        Dataset.read(
            saved(gzip.compress(b"user,item,count\n" + b"a,x,1\n" * 5000 + last_row)),
            encoding="utf-8",
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"user_column": "buyer"}, "userColumn is 'buyer', but no column has that name"),
        ({"user_column": "item_id", "item_column": "item_id"}, "different columns"),
        ({"encoding": "klingon"}, "Not a known encoding"),
        ({"separator": '"'}, "separator"),
        ({"date_format": "DD/MM"}, "day, month and year"),
        ({"header": "maybe"}, "true, false, a line"),
        ({"header": 9}, "no row starts on that line"),
        ({"event_names": "wink"}, "wink:view"),
        ({"sheet": "May"}, "sheet does not apply to this csv"),
        ({"member": "a.csv"}, "member does not apply"),
        ({"sep": ","}, "sep: Unknown field"),
    ],
)
def test_a_bad_option_is_refused_by_name(saved, options, message):
    with pytest.raises(InvalidInputError, match=message):
        Dataset.read(saved(CLEAN), **options)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"user": ["a", "b"], "item": ["x"]}, "cannot be read"),
        ({"user": ["a"], "item": [["x"]]}, "row 1, column 'item'.*not text or a number"),
        ({"user": [], "item": []}, "no interactions"),
    ],
)
def test_a_bad_frame_is_refused(frame, message):
    with pytest.raises(InvalidInputError, match=message):
        Dataset.from_frame(frame)


def test_a_python_caller_gets_the_reports_and_hears_of_losses_and_doubts(saved, caplog):
    assert Dataset.read(saved(CLEAN)).reports["interactions"]["rows"] == 3
    assert not caplog.text
    data = Dataset.read(saved("user,item,time\na,x,9999-01-01\na,x,9999-01-01\n,y,\n"))
    data = data.with_items({"item": ["x", "x"], "price": [1, 2]})
    assert (data.reports["interactions"]["merged"], data.reports["items"]["rows"]) == (1, 2)
    for remark in ("line 4: no user id", "up to 9999-01-01", "a later row has the same id"):
        assert remark in caplog.text


def test_a_matrix_is_read_without_being_changed():
    matrix = sp.csr_matrix(([1.0, 2.0, 0.0], [1, 1, 0], [0, 2, 3]), shape=(2, 3))
    data = Dataset.from_matrix(matrix)
    assert events_of(data) == [("0", "1", 0, 3, NO_TIME)]
    assert (len(data.users), len(data.items), matrix.nnz) == (2, 3, 3)


@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_a_matrix_must_hold_counts(value):
    with pytest.raises(InvalidInputError, match="finite counts"):
        Dataset.from_matrix([[1, value]])


@pytest.mark.parametrize("dots", [".", ".."])
def test_an_id_that_urls_would_collapse_is_refused(dots):
    with pytest.raises(InvalidInputError, match=r"row 2, column 'item'.*no URL can name it"):
        Dataset.from_frame({"user": ["ann", "bo"], "item": ["...", dots]})
