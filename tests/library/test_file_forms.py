"""The same small data, in every form that people save it in."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from datetime import UTC, datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recengine import Dataset, InvalidInputError
from recengine.data import limits, sources
from recengine.data.feedback import Kind
from recengine.data.preview import preview
from recengine.data.rows import read_rows
from tests.library.examples import events_of

NAMES = ["Customer ID", "movieId", "Rating", "Date"]
ROWS = [
    [17850, "Crème brûlée", 4.5, "2024-03-31 18:05:00"],
    [12583, "007", 3, "2024-01-02 09:30:00"],
    [17850, "Müller's café", 1, "2024-02-13 00:15:00"],
]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
MOMENTS = [datetime.fromisoformat(row[3]) for row in ROWS]
EXPECTED = sorted(
    (str(user), item, Kind.RATING, stars, round(moment.replace(tzinfo=UTC).timestamp() * 1e6))
    for (user, item, stars, _), moment in zip(ROWS, MOMENTS, strict=True)
)
CELLS = [NAMES, *([*row[:3], moment] for row, moment in zip(ROWS, MOMENTS, strict=True))]


def text(separator=",", rows=(NAMES, *ROWS)):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(change=lambda book: None, **sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(file)
    return file.getvalue()


def parquet(table, **options):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(table), file, **options)
    return file.getvalue()


def pad_with_zeros(book):
    book["data"]["B3"] = 7
    book["data"]["B3"].number_format = "000"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "upload"
        content = content() if callable(content) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


CSV, BODY = text(), text(rows=ROWS)
FRAME = pd.DataFrame(RECORDS)
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
NESTED = [{"user": {"id": u}, "item": {"id": i}, "stars": r, "ts": t} for u, i, r, t in ROWS]
ENCODINGS = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "latin-1")
FORMS = {
    **{f"divided by {mark!r}": text(mark) for mark in (",", ";", "\t", "|", "::", ", ", " | ")},
    **{encoding: CSV.encode(encoding) for encoding in ENCODINGS},
    "Excel's Unicode text": text("\t").replace("\n", "\r\n").encode("utf-16"),
    "a German Excel": ("sep=;\r\n" + text(";").replace("4.5", "4,5")).encode("cp1252"),
    "accents late in the file": (CSV[:32] + ",,,\n" * 70_000 + CSV[32:]).encode("cp1252"),
    "gzip": gzip.compress(CSV.encode("cp1252")),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zip from a Mac": zipped(
        **{"a/": "", "a/x.csv": CSV, "__MACOSX/a/._x.csv": "?", "README": "?"}
    ),
    "quotes after spaces": text(", ", [[f'"{c}"' for c in row] for row in (NAMES, *ROWS)]),
    "padded title rows": "Ratings by customer,,,\nDate,2024-04-01,,\n,,,\n" + CSV,
    "notes and a footer": f"# export\n{CSV}# more to come, soon\n\n(3 rows)\n\x1a",
    "a last separator but in the header": text(rows=[NAMES, *([*row, ""] for row in ROWS)]),
    "rows that end early": text(rows=[[*NAMES, "note"], [*ROWS[0], "x"], *ROWS[1:]]),
    "two files joined": "\ufeff"
    + text(rows=[NAMES, ROWS[0]])
    + "\ufeff"
    + text(rows=[NAMES, *ROWS[1:]]),
    "pandas, with float ids": FRAME.astype({"Customer ID": float}).to_csv(),
    "float ids in a part": CSV.replace("17850", "17850.0", 1),
    "guarded zeros": CSV.replace("007", '"=""007"""'),
    "single quotes": text(rows=[[f"'{cell}'" for cell in row] for row in (NAMES, *ROWS)]),
    "a Markdown table": text("|", [["", *row, ""] for row in (NAMES, [":---"] * 4, *ROWS)]),
    "every cell marked": text(rows=[[f"'{cell}" for cell in row] for row in (NAMES, *ROWS)]),
    "JSON Lines": LINES,
    "JSON Lines, packed": gzip.compress(LINES.replace("\n", "\r\n\r\n").encode("utf-16")),
    "JSON array": json.dumps(RECORDS),
    "JSON array, indented": "// export\n" + json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "JSON of an API": json.dumps({"count": 3, "next": None, "results": RECORDS}),
    "JSON by columns": FRAME.to_json(),
    "JSON, nested": json.dumps(NESTED),
    "JSON, mixed types": LINES.replace("12583", '"12583"').replace("4.5", '"4.5"'),
    "Parquet": lambda: parquet(FRAME),
    "Parquet, typed and zipped": lambda: zipped(
        x=parquet(FRAME.astype({"Customer ID": float}).assign(Date=MOMENTS))
    ),
    "xlsx": lambda: workbook(data=CELLS),
    "xlsx, zipped": lambda: zipped(x=workbook(data=[NAMES, *ROWS])),
    "xlsx with a cover and a title": lambda: workbook(
        cover=[["Made in April"]], data=[["Ratings"], [], *([None, *row] for row in CELLS)]
    ),
    "xlsx whose format adds the zeros": lambda: workbook(pad_with_zeros, data=CELLS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_dataset(saved, form):
    assert events_of(Dataset.read(saved(FORMS[form]))) == EXPECTED


POSITIONS = {"user_column": 1, "item_column": "2", "value_column": 3, "timestamp_column": 4}
NAMED = {"header": "user,item,rating,time"}
WITH_OPTIONS = {
    "names for no header": (text("::", ROWS), NAMED),
    "names for another header": (text(rows=[["wer", "was", "Sterne", "wann?!"], *ROWS]), NAMED),
    "names for known names": (text(rows=[["buyer", "sku", "of 5", "t0"], *ROWS]), NAMED),
    "positions": ("A title\n" + text("\t", ROWS), POSITIONS | {"event_kind": "rating"}),
    "a sheet without a header": (lambda: workbook(data=CELLS[1:]), NAMED),
    "the header's line": ("user,item,rating,time\n\n" + CSV, {"header": "3"}),
    "a separator": (text("~|~"), {"separator": "~|~"}),
    "an encoding": (CSV.encode("mac_roman"), {"encoding": "mac_roman"}),
    "no quotes": (text("\t", [[*row, '"5'] for row in (NAMES, *ROWS)]), {"quotes": False}),
    "a member": (zipped(**{"x/a.csv": CSV, "x/b.csv": BODY}), {"member": "a.csv"}),
    "a sheet": (lambda: workbook(old=CELLS[:2], new=CELLS), {"sheet": "new"}),
}


@pytest.mark.parametrize("form", WITH_OPTIONS)
def test_an_option_settles_what_a_form_leaves_open(saved, form):
    content, options = WITH_OPTIONS[form]
    assert events_of(Dataset.read(saved(content), **options)) == EXPECTED


HALF_CONVERTED = [["user", "item", "date"], ["a", "x", MOMENTS[1]], ["a", "y", "13/02/2024"]]


@pytest.mark.parametrize(
    ("content", "options", "option", "choices"),
    [
        (BODY, {}, "userColumn", ["column1", "column2", "column3", "column4"]),
        ("ann,tea\nbo,jam\n", {"userColumn": "1", "itemColumn": "2"}, "header", ["true", "false"]),
        ("user_id,client_id,item\na,b,c\n", {}, "userColumn", ["user_id", "client_id"]),
        ("user,item,item\na,b,c\n", {}, "itemColumn", ["2", "3"]),
        ("user,order_id\na,b\n", {}, "itemColumn", ["user", "order_id"]),
        ("user,item,date\na,b,1/2/2024\n", {}, "dayFirst", ["true", "false"]),
        ("user;item;qty\na;b;3\na;c;1.200\n", {}, "decimalMark", [".", ","]),
        ('user,item\na,"5\nb,"x"\n', {}, "quotes", ["false"]),
        ("ann,tea,1700000000\n", NAMED, "header", []),
        (zipped(a=CSV, licenses=CSV), {}, "member", ["a", "licenses"]),
        (lambda: workbook(data=HALF_CONVERTED), {}, "dayFirst", []),
        (zipped(a=CSV, b=CSV), {}, "member", ["a", "b"]),
        (lambda: workbook(old=CELLS, new=CELLS), {}, "sheet", ["old", "new"]),
    ],
    ids=range(13),
)
def test_what_is_unclear_becomes_a_question_with_its_answers(
    saved, content, options, option, choices
):
    question = preview(saved(content), "interactions", options)["question"]
    assert (question["option"], question["choices"]) == (option, choices)
    assert option in question["message"]


WORDS = {
    "cp1252": "crêpe caffè Niccolò Muñoz Søren Müller £5 João",
    "cp1250": "čaj Dvořák masło Łukasz Győr żółty",
    "cp1254": "şeker yoğurt Ayşe",
    "cp1257": "sūris Bērziņš Jonaitė",
    "cp1251": "чай молоко Иван",
    "cp932": "お茶 田中 りんご",
}


@pytest.mark.parametrize("encoding", WORDS)
def test_a_code_page_is_found_or_asked_for(saved, encoding):
    words = WORDS[encoding].split()
    for items in [words, *(words[n : n + 2] for n in range(len(words) - 1))]:
        path = saved(text(rows=[["user", "item"], *enumerate(items)]).encode(encoding))
        shown = preview(path, "interactions", {})
        if question := shown["question"]:
            assert (question["option"], encoding in question["choices"]) == ("encoding", True)
        else:
            assert [row["item"] for row in shown["rows"]] == items


def test_one_stray_byte_does_not_turn_utf8_into_a_code_page(saved):
    with pytest.raises(InvalidInputError, match="encoding is unclear"):
        Dataset.read(saved((CSV + BODY * 30).encode() + BODY.encode("cp1252")))


def huge_cell_book(book):
    book["data"]["A2"] = 1234567890123456789


FAULTS = {
    "broken or incomplete on line 3": LINES[:-9],
    "broken or incomplete on line 1": json.dumps(RECORDS)[:-1],
    "is not a record": json.dumps([NAMES, *ROWS]),
    "line 2, column 'Rating'": LINES.replace(": 3,", ': "good",'),
    "record 2, column 'Rating'": json.dumps(RECORDS).replace(": 3,", ': "good",'),
    "'Infinity' is not a number": LINES.replace("4.5", "Infinity"),
    "is a list": '{"user": "a", "item": ["x", "y"]}',
    "nested too deeply": '{"a":' * 100_000,
    "line 4 has 3 cells": CSV[: CSV.rindex(",")],
    "line 3 has 1 cells": CSV.replace("12583,007,3,", "12583;007;3;"),
    "row 2, column 'Customer ID'.*long id": lambda: workbook(huge_cell_book, data=CELLS),
    "no xlsx workbook": zipped(mimetype="application/vnd.oasis.opendocument.spreadsheet"),
    "damaged or incomplete": lambda: workbook(data=CELLS)[:-100],
    "old format": b"\xd0\xcf\x11\xe0....",
    "web page": "<!DOCTYPE html>\n<title>Please log in</title>\n",
    "not text": bytes(range(256)) * 4,
    "200 times its size": lambda: gzip.compress(b"a,b\n" * 2_000_000, 6),
    "200 times its size,": lambda: zipped(a=b"a,b\n" * 2_000_000),
    "200 times its size, w": lambda: zipped(
        **{
            "[Content_Types].xml": "",
            "xl/workbook.xml": "",
            "xl/sharedStrings.xml": " " * 8_000_000,
        }
    ),
    "rows of the file unpack to more": lambda: parquet(
        {"user": pa.DictionaryArray.from_arrays([0] * 2000, ["x" * 10**6]), "item": range(2000)},
        store_schema=False,
    ),
    "2,002 columns": "user,item" + ",x" * 2000 + "\n",
    "curl -d removes": "user,item" + "1,2" * 3000,
    "2,001 columns": lambda: json.dumps([{str(n): n for n in range(2001)}]),
    "line 2, column 'note'.*1,048,576 bytes": lambda: "user,item,note\na,b," + "x" * 1_100_000,
    "longer than the 3,000,000 characters": lambda: "x" * 5_000_000,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_file_that_is_broken_or_past_a_limit_is_refused_with_the_cause(
    saved, monkeypatch, message
):
    monkeypatch.setattr(limits, "ANY_EXPANSION_BYTES", 4_000_000)
    monkeypatch.setattr(limits, "MAX_ROW_CHARACTERS", 3_000_000)
    with pytest.raises(InvalidInputError, match=message):
        Dataset.read(saved(FAULTS[message]))


def test_json_numbers_keep_their_digits_and_late_fields_count(saved, monkeypatch):
    monkeypatch.setattr(sources.text, "_BLOCK_CHARACTERS", 7)
    long = 123456789012345678901234567890
    lines = f'{{"user": {long}, "item": 1.10}}\n{{"user": "a", "item": 1.1, "qty": 2}}\n'
    found = [event[:4] for event in events_of(Dataset.read(saved(lines)))]
    assert found == [(str(long), "1.10", Kind.PURCHASE, 1), ("a", "1.1", Kind.PURCHASE, 2)]


ITEMS = [["sku", "price", "tags", "new"], ["007", 4.5, "hot|dry", True], ["b", 3, "hot", False]]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (text(rows=[*ITEMS, ITEMS[0], ["Total", 7.5, "", ""]]), {}),
        (text(";", ITEMS).replace("4.5", "4,5").encode("utf-16"), {}),
        (text("::", ITEMS[1:]), {"header": "id,price,tags,new"}),
        (lambda: workbook(data=ITEMS), {}),
        (
            '{"id": "007", "price": 4.5, "tags": ["hot", "dry"], "new": true}\n'
            '{"id": "b", "price": 3, "tags": ["hot"], "new": false}',
            {},
        ),
    ],
    ids=["joined", "semicolons", "no header", "xlsx", "JSON Lines"],
)
def test_every_form_gives_the_same_catalogue(saved, content, options):
    assert preview(saved(content), "items", options)["rows"] == [
        {"id": "007", "values": {"price": 4.5, "tags": ["hot", "dry"], "new": True}},
        {"id": "b", "values": {"price": 3.0, "tags": ["hot"], "new": False}},
    ]


@pytest.mark.parametrize(
    "content",
    ["a1,David,3\na2,Ann,4\n", "code,kind\nx,Book\ny,Film\n", '"name,item_id"\n"tea,1"\n'],
)
def test_a_row_of_data_is_never_taken_for_a_catalogues_header(saved, content):
    assert preview(saved(content), "items", {})["question"]["option"] == "itemColumn"


CELL = st.text(',"\n :aé', max_size=5)


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.lists(st.none() | st.tuples(CELL, CELL), min_size=1, max_size=6), st.integers(2, 30))
def test_any_cells_come_back_with_their_lines_wherever_a_block_ends(saved, rows, block):
    file, expected = io.StringIO(), []
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["user", "item", "note"])
    for row in rows:
        if row:
            expected.append((file.getvalue().count("\n") + 1, ["x", *row]))
        writer.writerow(["x", *row] if row else [])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources.text, "_BLOCK_CHARACTERS", block)
        options = sources.ReadOptions(header=1, separator=",", encoding="utf-8")
        source = sources.open_source(saved(file.getvalue()), options)
        source.header(len)
        found = [
            (line, list(cells.values()))
            for part in read_rows(source)
            for line, cells in zip(part.numbers, part.cells.to_pylist(), strict=True)
        ]
    assert found == expected


PIECES = [*',;"\n\n\t{}[]:1- ', "user", "item", "id", "date", "qty", "13/2/24", "1.0", "é", "\0"]


@settings(
    derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
@given(
    st.sampled_from(["", "user,item,date\n", "id;user;qty\n", '{"user":1,"item":']),
    st.lists(st.sampled_from(PIECES), max_size=14).map("".join),
    st.sampled_from(["interactions", "items"]),
)
def test_any_text_gives_rows_or_a_question(saved, start, rest, kind):
    shown = json.loads(json.dumps(preview(saved(start + rest), kind, {})))
    assert bool(shown["rows"]) != bool(shown["question"])
