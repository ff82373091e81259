import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recengine.data.catalogue import CatalogueOptions, check_property_name, read_catalogue
from recengine.data.properties import ARROW_TYPES
from recengine.data.property_names import property_names
from recengine.data.sources import FrameSource, ReadOptions
from recengine.errors import InvalidInputError


def test_the_report_accounts_for_every_row_and_column(read):
    catalogue = read(
        ",sku,Unit Price,tags,unused,cost\n"
        "0,tea,1,a|b,,1\n1,,2,a,,1\n,,,,,\n2,jam,3.5,,,1\n3,tea,4,b|c,,1\n",
        types="cost:skip",
    )
    assert catalogue.ids.ids.to_pylist() == ["jam", "tea"]
    assert catalogue.properties.to_rows() == [
        {"Unit_Price": 3.5, "tags": None},
        {"Unit_Price": 4.0, "tags": ["b", "c"]},
    ]
    inferred = {"inferred": True}
    assert json.loads(json.dumps(catalogue.report)) == {
        "file": {"format": "csv", "encoding": "utf-8", "separator": ",", "header": 1},
        "applied": [],
        "keyColumn": "sku",
        "rows": 4,
        "properties": [
            {"name": "Unit_Price", "column": "Unit Price", "type": "double", "missing": 0}
            | inferred,
            {"name": "tags", "column": "tags", "type": "set", "missing": 1, "separator": "|"}
            | inferred,
        ],
        "skipped": [
            {"reason": "no item id", "rows": 1, "examples": ["line 3"]},
            {"reason": "a later row has the same id", "rows": 1, "examples": ["line 2"]},
        ],
        "skippedColumns": [
            {"column": "", "reason": "no name"},
            {"column": "unused", "reason": "empty"},
            {"column": "cost", "reason": "skipped by types"},
        ],
    }


def test_ids_stay_as_written(read):
    ids = ["007", "7", "NA", "null", "1234567890123456789"]
    assert read("\n".join(["id", *ids])).ids.ids.to_pylist() == ids


@pytest.mark.parametrize(
    ("entity", "header", "key"),
    [
        ("item", "id,item_id", "item_id"),
        ("item", "sku,ID", "ID"),
        ("item", "imdbId,movieId", "movieId"),
        ("item", "brand_id,SKU", "SKU"),
        ("item", "paid,track_id", "track_id"),
        ("user", "store_id,Customer ID", "Customer ID"),
    ],
)
def test_the_key_is_found_by_its_name(read, entity, header, key):
    assert read(f"Export of May\n\n{header}\na,b\n", entity).report["keyColumn"] == key


def test_a_single_column_is_not_divided_at_its_spaces(read):
    assert read("Product ID\nab 1\ncd 2\n").ids.ids.to_pylist() == ["ab 1", "cd 2"]


def test_the_key_can_be_named(read):
    catalogue = read("id;Kód\n1;a\n", itemColumn="Kód")
    assert catalogue.ids.ids.to_pylist() == ["a"]
    assert catalogue.properties.to_rows() == [{"id_": 1}]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("title,paid\na,b\n", {}, "No column of item ids .* itemColumn"),
        ("user_id,age\na,1\n", {}, "No column of item ids"),
        ("id,product_id\n1,2\n", {}, "Each of 'id', 'product_id'"),
        ("title,brand_id\na,1\nb,1\nc,1\n", {}, "Most rows have no 'brand_id' of their own"),
        ("id,x\n", {}, "no items below the header"),
        ("id,x\n,1\n", {}, "holds no item ids"),
        ("id,x\n1,2\n2,3,4\n", {}, "line 3 has 3 cells"),
        ("id" + ",x" * 2000 + "\n", {}, "2,001 columns"),
        ("id,x\n1,2\n", {"userColumn": "id"}, "userColumn does not apply"),
        ("id,x\n1,2\n", {"valueColumn": "x"}, "valueColumn applies to interactions only"),
        ("id,x\n1,2\n", {"types": "y:int"}, "'y', but no column has that name"),
        ("id,x\n1,2\n", {"types": "x:integer"}, "types.x.*'int'"),
        ("id,x\n1,2\n", {"types": "x"}, "price:double"),
        ("id,x\n1,2\n", {"types": "x:int,x:set"}, "each column once"),
        ("id,x\n1,2\n", {"types": "x:int,X:set"}, "twice"),
        ("id,x\n1,2\n", {"types": "id:int"}, "holds the ids"),
        ("id,x\n1,2\n", {"types": "x:int", "declared": {"x": "set"}}, "already has the type set"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_says_what_to_change(read, text, options, message):
    with pytest.raises(InvalidInputError, match=message):
        read(text, **options)


def test_options_for_interactions_are_refused_in_any_class():
    with pytest.raises(InvalidInputError, match="timestampColumn applies to interactions"):
        read_catalogue(FrameSource({"id": [1]}, ReadOptions(timestamp_column="id")), "item")


@pytest.mark.parametrize(
    "types", ["Unit Price:double, g:size:string", {"Unit_Price": "double", "g:size": "string"}]
)
def test_types_can_be_overridden(read, types):
    properties = read("id,Unit Price,g:size\n1,2,3\n", types=types).properties
    assert properties.types == {"Unit_Price": "double", "g:size": "string"}


def test_a_later_file_is_read_as_the_declared_types(read):
    declared = {"unit_price": "double", "code": "string", "kinds": "set", "absent": "int"}
    properties = read("id,Unit Price,code,kinds\n1,2,3,a\n", declared=declared).properties
    assert properties.types == {"unit_price": "double", "code": "string", "kinds": "set"}
    assert properties.to_rows() == [{"unit_price": 2.0, "code": "3", "kinds": ["a"]}]


def test_a_fault_is_placed_by_its_line_despite_skipped_rows_and_line_breaks(read):
    with pytest.raises(InvalidInputError, match="line 6, column 'n': 'x'"):
        read('id,text,n\n1,"a\nb",1\n,c,2\n1,d,3\n2,e,x\n', types="n:int")


def test_columns_that_no_type_holds_are_reported():
    table = {"id": [1], "box": [{"width": 1}], "blob": [b"\xff"], "grid": [[[1]]]}
    report = read_catalogue(FrameSource(table, CatalogueOptions()), "item").report
    assert [entry["column"] for entry in report["skippedColumns"]] == ["box", "blob", "grid"]


@pytest.mark.parametrize("name", ["", "a b", "cena€", "a\n", "x" * 64, "ID", "itemId"])
def test_invalid_property_names_are_refused(name):
    with pytest.raises(InvalidInputError):
        check_property_name(name, "item")


def test_a_header_gets_the_same_name_wherever_it_stands():
    headers = ["цена", "вес", "a b", "a_b", "userId"]
    names = property_names(headers, "item", [])
    assert names[2:] == ["a_b_2", "a_b", "userId"]
    assert property_names(headers[::-1], "item", []) == names[::-1]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=70) | st.sampled_from(["id", "a", "a_2", "a ", "x" * 63])))
def test_any_headers_get_distinct_valid_names(headers):
    names = property_names(headers, "item", [])
    assert len(set(names)) == len(headers)
    for name in names:
        check_property_name(name, "item")


PIECES = [*"[]|,;'\" 01.-e\\\0", "a", "NA", "true", "2024-03-31", "http://a/b.png"]
CELLS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(CELLS, min_size=1, max_size=3), st.sampled_from([None, *ARROW_TYPES]))
def test_any_cells_are_read_or_refused_by_place(cells, type_):
    source = FrameSource({"id": range(len(cells)), "x": cells}, CatalogueOptions())
    try:
        properties = read_catalogue(source, "item", {"x": type_} if type_ else {}).properties
    except InvalidInputError as error:
        assert type_ or "\0" in "".join(cells)
        assert "column 'x'" in str(error)  # noqa: PT017
    else:
        for name, column in properties.columns.items():
            assert (len(column), column.type) == (len(cells), ARROW_TYPES[properties.types[name]])
