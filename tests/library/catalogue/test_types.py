import datetime as dt
import decimal

import pyarrow as pa
import pyarrow.parquet
import pytest

from recengine.data.catalogue import CatalogueOptions, checked_value, read_catalogue
from recengine.data.properties import ARROW_TYPES
from recengine.data.sources import FrameSource
from recengine.errors import InvalidInputError

A, B = "https://cdn.example/a.jpg", "http://cdn.example/w_1,h_2/b.PNG?v=2"
DAY = 1711843200.0  # 2024-03-31

TYPED = [
    ("x", ["1", " -20 ", "", "N/A"], "int", [1, -20, None, None]),
    ("x", ["9223372036854775807", "0"], "int", [2**63 - 1, 0]),
    ("x", ["1", "0.5", "-1e3", "NaN", ".5"], "double", [1, 0.5, -1000, None, 0.5]),
    ("x", ["12,50", "1.200,5", "3"], "double", [12.5, 1200.5, 3]),
    ("x", ["1,200.50", "1,300"], "double", [1200.5, 1300]),
    ("x", ["1\u00a0200", "7"], "int", [1200, 7]),
    ("x", ["$1,200.50", "-$3", "#DIV/0!"], "double", [1200.5, -3, None]),
    ("x", ["12,50 €", "3 €"], "double", [12.5, 3]),
    ("x", ["TRUE", "false", ""], "boolean", [True, False, None]),
    ("x", ["Y", "n"], "boolean", [True, False]),
    ("x", ["2024-03-31", "2024-03-31T02:00:00+02:00"], "timestamp", [DAY, DAY]),
    ("x", ["1969-12-31"], "timestamp", [-86400]),
    ("x", ["31/03/2024", "01/04/2024"], "timestamp", [DAY, DAY + 86400]),
    ("x", ["31 Mar 2024"], "timestamp", [DAY]),
    ("createdAt", ["1711843200", "1711843200500"], "timestamp", [DAY, DAY + 0.5]),
    ("release_date", ["20240331"], "timestamp", [DAY]),
    ("views", ["1711843200"], "int", [1711843200]),
    ("cooking_time", ["45"], "int", [45]),
    ("x", ["a|b|a", "c", "", "d||e|"], "set", [["a", "b"], ["c"], None, ["d", "e"]]),
    ("x", ["a, b", "b, c, a", "c"], "set", [["a", "b"], ["b", "c", "a"], ["c"]]),
    ("x", ["a; b", "b; c", "c; a"], "set", [["a", "b"], ["b", "c"], ["c", "a"]]),
    ("x", ["Food, Drink|Toys", "Food, Drink"], "set", [["Food, Drink", "Toys"], ["Food, Drink"]]),
    ("tags", ["red", "blue"], "set", [["red"], ["blue"]]),
    ("category_ids", ["12,50", "3"], "set", [["12", "50"], ["3"]]),
    ("x", ['["a, b", "c"]', "[]"], "set", [["a, b", "c"], []]),
    ("x", ["['a', 'b']", "[\"it's\", 'c']"], "set", [["a", "b"], ["it's", "c"]]),
    ("x", ["[1, 2]", "[3]"], "set", [["1", "2"], ["3"]]),
    ("x", ["[1, 0.5]", "", "[-2e0,3]", "[]"], "vector", [[1, 0.5], None, [-2, 3], None]),
    ("x", ["[ 1.   0.5]", "[2. 3.]"], "vector", [[1, 0.5], [2, 3]]),
    ("x", [A, B, "null"], "image", [A, B, None]),
    ("posterURL", ["https://cdn.example/7"], "image", ["https://cdn.example/7"]),
    ("x", [f"{A},{B}", A, f"{B} | {A}|"], "imageList", [[A, B], [A], [B, A]]),
    ("x", [f'["{A}", "{B}"]'], "imageList", [[A, B]]),
]

STRINGS = [
    ("x", ["007", "12"]),
    ("x", ["9223372036854775808", "1"]),
    ("x", ["12345678901234567891", "1.5"]),
    ("x", ["+420123456789"]),
    ("x", ["0x10", "0x11"]),
    ("x", ["1,200", "3,400"]),
    ("x", ["$3", "€4"]),
    ("zip_code", ["90210"]),
    ("gender", ["F", "F"]),
    ("country", ["NO", "NA"]),
    ("x", ["2024-02-30"]),
    ("x", ["A mug for tea, coffee or soup.", "Soft, warm, and made to last for years."]),
    ("x", ["Soft, warm", "Large, heavy, blue", "Cheap"]),
    ("x", ["AC|DC Live", "Abbey Road", "Blue", "Low", "Kid A", "Help"]),
    ("x", ["Red mug | Acme", "Blue cup | Acme", "Tea pot | Acme"]),
    ("x", ["Austen, Jane", "Eyre, Jane", "Austen, Karl", "Eyre, Karl"]),
    ("title", ["Either|Or", "This|That"]),
    ("x", ["[REC]", "[Untitled]"]),
    ("link", ["https://shop.example/a,b", "https://shop.example/a,c"]),
    ("image", ["a.jpg", "b.jpg"]),
]


@pytest.mark.parametrize(("name", "cells", "type_", "values"), TYPED)
def test_a_column_gets_the_type_that_its_cells_have(read_column, name, cells, type_, values):
    entry, found = read_column(name, cells)
    assert (entry["type"], found) == (type_, values)
    assert entry["missing"] == values.count(None)


@pytest.mark.parametrize(("name", "cells", "type_", "values"), TYPED)
def test_imported_values_are_those_that_the_api_would_store(
    read_column, name, cells, type_, values
):
    _, found = read_column(name, cells, declared={name: type_})
    assert [checked_value(type_, value) for value in found] == values


@pytest.mark.parametrize(("name", "cells"), STRINGS)
def test_codes_and_prose_stay_as_written(read_column, name, cells):
    entry, found = read_column(name, cells)
    assert (entry["type"], found) == ("string", cells)


@pytest.mark.parametrize(("last", "type_"), [("2.5", "double"), ("007", "string"), ("x", "string")])
def test_the_last_of_many_cells_counts(read_column, last, type_):
    assert read_column("x", ["1"] * 30_000 + [last])[0]["type"] == type_


def test_the_report_names_the_cell_that_kept_a_column_from_being_numbers(read_column):
    entry, _ = read_column("price", ["1.5"] * 20 + ["ask us"])
    assert entry["type"] == "string"
    assert "line 22, 'ask us' is not a number" in entry["note"]


def test_the_report_points_out_points_that_may_mark_thousands(read_column):
    assert "thousands" in read_column("x", ["3", "1.200"])[0]["note"]
    assert "note" not in read_column("x", ["0.300", "1.200"])[0]


def test_ambiguous_dates_are_not_guessed(read_column):
    assert "dayFirst" in read_column("x", ["02/01/1970"])[0]["note"]
    assert read_column("x", ["02/01/1970"], dayFirst=True)[1] == [86400]


def test_a_set_separator_can_be_given(read_column):
    entry, values = read_column("x", ["a, b > c", "d"], setSeparator=">")
    assert (entry["separator"], values) == (">", [["a, b", "c"], ["d"]])


def test_users_have_no_images(read_column):
    assert read_column("photo", [A], entity="user")[0]["type"] == "string"
    with pytest.raises(InvalidInputError, match="Only items"):
        read_column("photo", [A], entity="user", types="photo:image")


@pytest.mark.parametrize(
    ("type_", "good", "bad"),
    [
        ("int", "5.0", "5.5"),
        ("int", "5", "0x10"),
        ("int", "5", "9223372036854775808"),
        ("double", "5", "inf"),
        ("double", "5", "1,200"),
        ("boolean", "1", "maybe"),
        ("timestamp", "2024-03-31", "soon"),
        ("set", "a", '["a", ["b"]]'),
        ("set", "a", '["a", "b]'),
        ("vector", "[1, 2]", "[1, 2, 3]"),
        ("vector", "[1, 2]", "[1, nan]"),
        ("vector", "[1, 2]", "[1, 1e39]"),
        ("vector", "[1, 2]", "[1, two]"),
    ],
)
def test_a_cell_that_misfits_its_type_is_named(read_column, type_, good, bad):
    with pytest.raises(InvalidInputError, match="line 5, column 'x'"):
        read_column("x", [good, "", good, bad], declared={"x": type_})


@pytest.mark.parametrize("type_", ARROW_TYPES)
@pytest.mark.parametrize("empty", [pa.nulls(2), pa.array(["", " "])])
def test_an_empty_column_can_have_any_type(type_, empty):
    source = FrameSource({"id": [1, 2], "x": empty}, CatalogueOptions(types={"x": type_}))
    assert read_catalogue(source, "item").properties.columns["x"] == pa.nulls(2, ARROW_TYPES[type_])


@pytest.mark.parametrize(
    ("column", "type_", "values"),
    [
        (pa.array([1, None], pa.int8()), "int", [1, None]),
        (pa.array([2**64 - 1, 1], pa.uint64()), "string", [str(2**64 - 1), "1"]),
        (pa.array([0.1, float("nan")], pa.float32()), "double", [0.1, None]),
        (pa.array([decimal.Decimal("1.50"), None]), "double", [1.5, None]),
        (pa.array([True, None]), "boolean", [True, None]),
        (pa.array([dt.date(2024, 3, 31), None]), "timestamp", [DAY, None]),
        (pa.array([int(DAY), None], pa.timestamp("s", "Asia/Tokyo")), "timestamp", [DAY, None]),
        (pa.array(["a", "b"]).dictionary_encode(), "string", ["a", "b"]),
        (pa.array(["a", None], pa.string_view()), "string", ["a", None]),
        (pa.array([["a|b", None], None], pa.large_list(pa.large_string())), "set", [["a|b"], None]),
        (pa.array([[1, 2], [3]]), "set", [["1", "2"], ["3"]]),
        (pa.array([[A], []]), "imageList", [[A], []]),
        (pa.array([None, [0.5, 1]]), "vector", [None, [0.5, 1]]),
        (pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)), "vector", [[1, 2], [3, 4]]),
    ],
)
def test_parquet_columns_keep_their_meaning(read, column, type_, values):
    file = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table({"id": [1, 2], "x": column}), file, row_group_size=1)
    properties = read(file.getvalue().to_pybytes()).properties
    assert properties.types == {"x": type_}
    assert properties.columns["x"] == pa.array(values, ARROW_TYPES[type_])
