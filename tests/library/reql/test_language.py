"""Examples of each part of the language."""

import json

import pytest

from recengine.reql import Context, ReqlError, UnknownPropertyError, parse

SQUARE = "geo_polygon([[49, 14], [51, 14], [51, 15], [49, 15]])"

CONSTANTS = {
    "number literals": [
        ("007", 7), ("010", 10), ("1e3", 1000.0), ("1E+3", 1000.0), ("25e-1", 2.5), (".5", 0.5),
        ("9223372036854775807", 2**63 - 1), ("9223372036854775808", 2.0**63),
        ("{-007, 2}", [-7, 2]), ("{1, 1.0, -0.0, 0}", [0.0, 1.0]),
    ],
    "arithmetic": [
        ("1 + 2 * 3", 7), ("(1 + 2) * 3", 9), ("10 - 3 - 2", 5), ("--2", 2), ("2 * -3", -6),
        ("8 / 2 / 2", 2.0), ("5.5 % 2", 1.5), ("-7 % 3", -1.0),
        ("string(1 / 0)", "NaN"), ("string(0 / 0)", "NaN"), ("string(1 % 0)", "NaN"),
        ("9223372036854775807 + 1", None), ("4294967296 * 4294967296", None),
        ("9223372036854775806 + 1", 2**63 - 1), ("-(-9223372036854775807 - 1)", None),
    ],
    "comparison": [
        ("1 == 1.0", True), ("timestamp(5) >= 5", True), ("1 != 2", True), ("1 < 2 <= 2", True),
        ("3 > 2 > 2", False), ('"a" < "b"', True), ('"Z" < "a" < "á"', True),
        ("{1} < {1, 2}", True), ("{1, 2} <= {2, 1}", True), ("{1} < {1}", False),
        ("{3} < {1, 2}", False), ("{1, 2} > {2}", True), ("{1, 2} == {2.0, 1}", True),
        ("[1, 2] == [2, 1]", False), ("[1, 2] == [1.0, 2]", True), ("0 / 0 == 0 / 0", False),
        ("9007199254740993 == 9007199254740992", False),
    ],
    "logic and letter case": [
        ("true or false and false", True), ("not false and false", False), ("not 1 == 2", True),
        ("True AND NOT False", True), ("1 NOT IN {2}", True), ("1 In [1]", True), ("NULL", None),
        ('null or 0 or "" or {} or [] or 0 / 0', False), ('1 and "a" and {0}', True),
        ("IF true THEN Size({1}) ELSE 2", 1),
    ],
    "conditionals": [
        ("if 1 > 2\nthen 1\nelse if 2 > 1 then 2 else 3", 2), ("if null then 1 else 2.5", 2.5),
        ("2 * if true then 1 else 2 + 3", 2), ('if false then "a" else 1', 1),
        ("if true then null else {1}", []), ("if true then if false then 1 else 2 else 3", 2),
    ],
    "strings": [
        ('"a" + "b"', "ab"), ('"ell" in "hello"', True), ('"" in ""', True),
        ('"hello" ~ "l+o$"', True), ('"hello" ~ "^e"', False), (r'"a1" ~ "\d\b"', True),
        (r'"\"\\\n\u00e9\ud83d\ude00"', '"\\\né😀'), (r'{"\"", "a,b"}', ['"', "a,b"]),
        ('"kůň"[1]', "ů"), ('"abc"[-1]', "c"), ('"abc"[3]', None), ('"abcd"[1:-1]', "bc"),
        ('"abc"[:2]', "ab"), ('"abc"[-9:]', "abc"), ('"http://x" // a comment', "http://x"),
    ],
    "sets and arrays": [
        ("{}", []), ("{1 + 1, 2, 1}", [1, 2]), ("{1, 2} + {2, 3}", [1, 2, 3]),
        ("{1, 2} - {2}", [1]), ("{1, 2} & {2, 3}", [2]), ("{1, 2} / {2, 3}", [1, 3]),
        ("{1} + {2} & {3}", [1]), ("[2, 1] + [2]", [2, 1, 2]), ("{1} & [1, 1]", [1]),
        ("[1, 2, 3][-1]", 3), ("[1][5]", None), ("[][0]", None), ("[1, 2, 3][1:]", [2, 3]),
        ("[[1], [2, 3]][1][0]", 2), ("{{1, 2}, {2, 1}}", [[1, 2]]), ("[1, 2] in {[1, 2]}", True),
        ('{1, "1", 1.0, true}', ["1", 1, True]), ('1.0 in {"a", 1}', True), ('"1" in {"a", 1}', False),
        ('{"a", // first\n "b"}', ["a", "b"]),
    ],
    "null": [
        ("null == null", True), ("1 != null", True), ("null < 1", False), ("null <= null", False),
        ("null + 1", None), ('"a" + null', None), ("-null", None), ("null in {1}", False),
        ("null in {1, null}", True), ('null in "a"', False), ("1 not in null", True),
        ("{} == null", True), ("{1} + null", [1]), ("sqrt(null)", None), ("size(null)", None),
        ("max(1, null)", None), ("upper(null)", None), ("boolean(null)", None),
        ("string(null)", None), ("number(null)", None), ("timestamp(null)", None),
        ('split(null, ",")', []), ("earth_distance(null, 0, 0, 0)", None), ('null ~ "a"', False),
    ],
    "functions of collections": [
        ('size("kůň")', 3), ("size({1, 1, 2})", 2), ('reduce("+", {1, 2, 3})', 6),
        ('reduce("*", [2, 2.5])', 5.0), ('reduce("+", {"b", "a"})', "ab"),
        ('reduce("-", [5, 1, 2])', 2),
        ('reduce("&", [{1, 2}, {2}])', [2]), ('reduce("or", [0, 1])', True), ('reduce("+", {})', None),
        ("map(lambda 'x': 'x' * 'x', {-1, 1, 2})", [1, 4]), ("map(lambda 'x': 0, [1, 2])", [0, 0]),
        ("select(lambda 'x': 'x' > 1, {1, 2, 3})", [2, 3]), ("exists(lambda 'x': true, {})", False),
        ("map(lambda 'x': map(lambda 'y': 'x' * 'y', [1, 2]), [1, 3])", [[1, 2], [3, 6]]),
        ("map(lambda 'price': 'price' + 1, [1])", [2]),
        ("min(3, 1, 2)", 1), ("max({1, 2.5})", 2.5), ("avg([1, 2])", 1.5), ("avg(1, 2, 6)", 3.0),
        ("max({})", None), ("avg([9223372036854775807, 9223372036854775807])", 2.0**63),
    ],
    "mathematics": [
        ("round(4.5)", 5), ("round(2.5)", 3), ("round(-4.5)", -5), ("round(0.49999999999999994)", 0),
        ("floor(-1.5)", -2), ("ceil(1.2)", 2), ("round(1e30)", None), ("abs(-3)", 3),
        ("sqrt(16)", 4.0), ("sqrt(-1)", None), ("pow(2, -1)", 0.5), ("log(1000)", 3.0),
        ("log(8, 2)", 3.0), ("log(1000, 10)", 3.0), ("log(81, 3)", 4.0),
    ],
    "functions of strings": [
        ('upper("kůň")', "KŮŇ"), ('lower("ŽLUTÝ")', "žlutý"), ('split("b,a,", ",")', ["b", "a", ""]),
        ('split("kůň", "")', ["k", "ů", "ň"]),
    ],
    "conversions": [
        ('boolean("")', False), ('boolean("false")', True), ("boolean(0)", False),
        ('number(" +1e2")', 100.0), ('number("1x")', None), ('number("1e999") > 1e308', True),
        ("number(true)", 1), ("string(12)", "12"), ("string(1.5)", "1.5"), ("string(6 / 2)", "3"),
        ("string(true)", "true"), ('string({"b", "á"})', '["b", "á"]'),
        ('timestamp("2015-06-24T17:35:50Z")', 1435167350.0), ("timestamp(5)", 5.0),
        ('timestamp("2015-06-24T19:35:50+02:00")', 1435167350.0), ('timestamp("1970-01-02")', 86400.0),
        ("string(timestamp(0) + 60)", "1970-01-01T00:01:00Z"), ("string(timestamp(1e300))", None),
    ],
    "geography": [
        ("earth_distance(10, 10, 10, 10)", 0.0), ("round(earth_distance([0, 0], [0, 1]))", 111195),
        ("round(earth_distance(0, 0, 0, 180))", 20015087),
        ("round(earth_distance(90, 0, 0, 7))", 10007543),
        ("281000 < earth_distance(50.0755, 14.4378, 52.52, 13.405) < 282000", True),
        ("[0, 1] in geo_radius([0, 0], 112)", True), ("[0, 1] in geo_radius([0, 0], 111)", False),
        (f"[50, 14.5] in {SQUARE}", True), (f"[50, 15.1] in {SQUARE}", False),
        (f"[-50, -165.5] in {SQUARE}", False), (f"[null, 14.5] not in {SQUARE}", True),
        ("[0, 180] in geo_polygon([[1, 179], [1, -179], [-1, -179], [-1, 179]])", True),
        ("[90, 0] in geo_polygon([[80, 0], [80, 120], [80, -120]])", True),
        ("[1.5, 2] in geo_polygon([[0, 0], [2, 0], [1, 2], [2, 4], [0, 4]])", False),
        ("[0.5, 2] in geo_polygon([[0, 0], [2, 0], [1, 2], [2, 4], [0, 4]])", True),
        ("[50.00002, 14.00002] in geo_polygon([[50, 14], [50.0001, 14], [50, 14.0001]])", True),
        ("[0, 0] in geo_polygon([])", False), ("[0, 0] in geo_radius([0, 0], null)", False),
    ],
}  # fmt: skip

BY_ROW = [
    ("'itemId'", ["a", "b", "c"]),
    ("'on-sale:eu'", [True, False, None]),
    ("not 'on-sale:eu'", [False, True, True]),
    ("'price' < 10", [True, False, False]),
    ("'price' >= 10", [False, True, False]),
    ("'price' != 20", [True, False, True]),
    ("'title' == null", [False, False, True]),
    ("'tags'", [["big", "red"], ["big"], []]),
    ("'tags' != null", [True, True, False]),
    ("'photo' + 'photos'[1]", ["a.png1.png", None, None]),
    ("size('photos')", [3, 0, 0]),
    ("{'itemId', 'parent'}", [["a", "b"], ["b", "x"], ["c", None]]),
    ("{'itemId', 'stock'}", [["a", 3], ["b", 0], ["c", None]]),
    ("now - 'added'", [10.0, None, None]),
    ("now() == now", [True] * 3),
    ("0 <= random() < 1", [True] * 3),
    ("""'price' > context_item["price"]""", [False, True, False]),
    ("""'itemId' == context_item()["itemId"]""", [True, False, False]),
    ("""'tags' & context_user["likes"]""", [["red"], [], []]),
    ("""context_user["userId"]""", ["ann"] * 3),
    ("""item_values("b")["price"]""", [20.0] * 3),
    ("""item_values('parent')["tags"]""", [["big"], [], []]),
    ("""item_values('parent')["itemId"]""", ["b", None, None]),
    (
        """map(lambda 'i': item_values('i')["stock"], ["b", 'itemId'])""",
        [[0, 3], [0, 0], [0, None]],
    ),
    ("""exists(lambda 'p': 'title' ~ 'p', {"^$", "x"})""", [False, True, False]),
    ("""'itemId' + "b" ~ 'parent'""", [True, False, False]),
    (f"'place' in {SQUARE}", [True, False, False]),
    ("[50, 14.6] in geo_radius('place', 'price')", [True, False, False]),
    ("[1, 1] in geo_polygon([[0, 0], ['stock', 0], [0, 'price']])", [True, False, False]),
]

# A caret marks the position that the error must give.
MISTAKES = [
    ("^", "incomplete"),
    ("1 +^", "incomplete"),
    ("if true then 1^", "incomplete"),
    ("'price' ^= 1", "Write =="),
    ("'title' == ^\"abc", "no closing quote"),
    ("1 ^2", "Unexpected '2'"),
    ("true ^andnot false", "Unexpected"),
    ('{"a",^}', "Unexpected"),
    ('^"\\ud800"', "surrogate"),
    ('"^\ud800"', "not valid Unicode"),
    ("^price > 1", "Unknown function 'price'"),
    ("1 + ^sqr(4)", "Did you mean 'sqrt'"),
    ("^sqrt(1, 2)", r"Write sqrt\(number\)"),
    ("^now(1)", "Wrong arguments"),
    ("^map({1}, {1})", "lambda 'x'"),
    ("size(^lambda 'x': 1)", "A lambda can only"),
    ('^reduce("?", {1})', "one of"),
    ("^context_user == 1", "Name a property"),
    ("context_item[^'title']", "double quotes"),
    ('timestamp(^"soon")', "ISO 8601"),
    ("1 < ^'prise'", "Unknown item property 'prise'. Did you mean 'price'"),
    ('^context_item["x"]', "Unknown item property"),
    ('^context_user["price"]', "Unknown user property"),
    ('^item_values("a")["x"]', "Unknown item property"),
    ('^item_values(1)["price"]', "Expected a string"),
    ("'price' ^== \"5\"", "Cannot compare double with string"),
    ("1 ^in 'tags'", "Cannot compare int with string"),
    ("'tags' ^& {1}", "Cannot compare"),
    ("1 ^in 'price'", "needs a set"),
    ("1 + 2 ^+ 'title'", "Cannot apply"),
    ("true ^< false", "Cannot apply"),
    ("false and ^sqrt('title')", "Expected a number"),
    ("if true then 1 else ^-'title'", "Expected a number"),
    ("^if true then 1 else {1}", "Cannot combine"),
    ("exists(lambda 'x': 'x' ^> 1, 'tags')", "Cannot compare string with int"),
    ("^'tags'[0]", "positions"),
    ("^'title'[0.5]", "Expected an int"),
    ("^max('tags')", "Expected a number"),
    ("^reduce(\"*\", 'tags')", "Cannot apply"),
    ("'title' ^~ \"(\"", "regular expression"),
    ("1 ^in geo_radius([0, 0], 1)", "Expected a point"),
    ("[0, 0] ^in geo_polygon([[0, 0], [0, 120], [0, -120]])", "hemisphere"),
    ("^geo_radius([0, 0], 1)", "not a value"),
    ('^context_segment["segmentId"]', "context_segment is not supported"),
    ('\'itemId\' in ^segment_items("a", "b")', "not supported"),
    ('^user_interactions("a", {"purchases"})', "not supported"),
    *(
        (f"^num_item_{kind}('itemId')", "not supported")
        for kind in ("purchases", "detail_views", "bookmarks", "ratings")
    ),
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(*example, id=f"{topic}: {example[0]}")
        for topic, examples in CONSTANTS.items()
        for example in examples
    ],
)
def test_a_constant_has_its_value_and_type(text, expected, items, context):
    assert json.dumps(parse(text).values(items, context, [0, 1])) == json.dumps([expected] * 2)


@pytest.mark.parametrize(("text", "expected"), BY_ROW)
def test_each_row_gets_its_own_value(text, expected, items, no_items, users, context):
    assert parse(text).values(items, context, [0, 1, 2]) == expected
    assert [parse(text).values(items, context, [row])[0] for row in range(3)] == expected
    nothing = Context(no_items, users)
    assert parse(f"boolean({text})").mask(no_items, nothing).shape == (0,)


@pytest.mark.parametrize("rows", [[], [0, 1, 2]])
@pytest.mark.parametrize(("marked", "message"), MISTAKES, ids=ascii)
def test_a_mistake_is_named_and_placed_whatever_the_data(
    marked, message, rows, items, no_items, users
):
    table = items if rows else no_items
    with pytest.raises(ReqlError, match=message) as caught:
        parse(marked.replace("^", "", 1)).values(table, Context(table, users), rows)
    assert caught.value.position == marked.index("^")
    assert f"line 1, column {marked.index('^') + 1}:" in str(caught.value)
    assert isinstance(caught.value, UnknownPropertyError) == (
        " property" in message and "Unknown" in message
    )


def test_a_mistake_on_a_later_line_gives_that_line():
    with pytest.raises(ReqlError, match="line 3, column 5:"):
        parse("// cheap ones\n'price' < 5\nand and")
