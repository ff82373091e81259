"""Random expressions over random tables agree with a plain reading, one row at a time.

Each form pairs a template with what it means in Python. Its placeholders name the operands' types.
"""

import math
import operator
import re
from functools import reduce

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recengine.reql import Context, evaluator, parse

NAN = float("nan")  # always this one object, so that a set holds it once
WORDS = ["", "a", "b", "ab", "a,b", "Éa", "ba,"]
TYPES = {"i": "int", "d": "double", "b": "boolean", "s": "string", "t": "string"}
TYPES |= {"tags": "set", "more": "set", "pics": "imageList", "vec": "vector"}
WORD_LISTS = st.lists(st.sampled_from(WORDS), max_size=4)
VALUES = {
    "int": st.integers(-3, 3),
    "double": st.sampled_from([-1.5, -0.0, 0.5, 1.0, 2.5]),
    "boolean": st.booleans(),
    "string": st.sampled_from(WORDS),
    "set": WORD_LISTS,
    "imageList": WORD_LISTS,
    "vector": st.lists(st.sampled_from([0.0, 0.5, 1.0, 2.0]), max_size=3),
}
ROWS = st.fixed_dictionaries(
    {name: st.one_of(VALUES[type_], st.none()) for name, type_ in TYPES.items()}
)


def stored(row, name):
    value = row.get(name)
    if TYPES[name] == "set":
        return frozenset(value or ())
    return tuple(value or ()) if TYPES[name] in ("imageList", "vector") else value


def truth(value):
    return value is not NAN and bool(value)


def strict(function, otherwise=None):
    return lambda *values: otherwise if any(v is None for v in values) else function(*values)


def equal(left, right):
    return left is not NAN and left == right


def ordered(values):
    if isinstance(values, tuple):
        return list(values)
    known = sorted(value for value in values if value is not None and value is not NAN)
    return known + [value for value in (NAN, None) if value in values]


def extreme(function):
    return strict(lambda *values: NAN if NAN in values else function(values, default=None))


def fold(function):
    return lambda values: reduce(strict(function), ordered(values)) if values else None


def whole(function):
    return strict(lambda value: None if value is NAN else function(value))


def at(values, index):
    return values[index] if -len(values) <= index < len(values) else None


def as_json(value):
    if isinstance(value, tuple | frozenset):
        return [as_json(element) for element in ordered(value)]
    return None if value is NAN else value


ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SUMS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
SET_ALGEBRA = {"+": operator.or_, "-": operator.sub, "&": operator.and_, "/": operator.xor}
ELEMENTS = {"Texts": "Text", "Numbers": "Number", "TextList": "Text", "NumberList": "Number"}
PROPERTIES = {
    "Bool": ["b"],
    "Int": ["i"],
    "Number": ["i", "d"],
    "Text": ["s", "t"],
    "Texts": ["tags", "more"],
    "Numbers": [],
    "TextList": ["pics"],
    "NumberList": ["vec"],
}
LITERALS = {
    "Bool": {"true": True, "false": False, "null": None},
    "Int": {"0": 0, "1": 1, "2": 2, "(-1)": -1},
    "Number": {"0": 0, "2": 2, "0.5": 0.5, "(0 / 0)": NAN, "number(null)": None},
    "Text": {f'"{word}"': word for word in WORDS} | {"string(null)": None},
    "Texts": {'{"a", "ab"}': frozenset(["a", "ab"]), '({"a"} & {})': frozenset()},
    "Numbers": {"{1, 2}": frozenset([1, 2]), "{0.5, 1, 0}": frozenset([0.5, 1, 0])},
    "TextList": {'["b", "a", "b"]': ("b", "a", "b")},
    "NumberList": {"[2, 0, 2]": (2, 0, 2)},
}
FORMS = {
    type_: {f"if Bool then {type_} else {type_}": lambda c, a, b: a if truth(c) else b}
    for type_ in LITERALS
}
FORMS["Bool"] |= {
    "Bool and Bool and Text": lambda *values: all(map(truth, values)),
    "Bool or Number": lambda *values: any(map(truth, values)),
    "not Texts": lambda value: not value,
    "not Bool": lambda value: not value,
    "boolean(Number)": strict(truth),
    "Number < Number <= Number": strict(lambda a, b, c: a < b <= c, False),
    "Text in Text": strict(lambda part, text: part in text, False),
    "Text ~ Text": strict(lambda text, pattern: bool(re.search(pattern, text)), False),
}
FORMS["Int"] |= {
    "size(Text)": strict(len),
    "-Int": strict(operator.neg),
    "floor(Number)": whole(math.floor),
}
FORMS["Number"] |= {
    "Int": lambda value: value,
    "Number / Number": strict(lambda a, b: a / b if b else NAN),
    "Number % Number": strict(lambda a, b: math.fmod(a, b) if b else NAN),
    "abs(Number)": strict(abs),
    "ceil(Number)": whole(math.ceil),
    "round(Number)": whole(lambda value: math.copysign(math.floor(abs(value) + 0.5), value)),
    "min(Number, Number)": extreme(min),
    "avg(Number, Number)": strict(lambda a, b: (a + b) / 2),
    "max(Numbers)": lambda values: extreme(max)(*values),
    'reduce("-", Numbers)': fold(operator.sub),
    'reduce("*", NumberList)': fold(operator.mul),
    "number(string(Number))": whole(float),
}
FORMS["Text"] |= {
    "Text + Text": strict(operator.add),
    "upper(Text)": strict(str.upper),
    "lower(Text)": strict(str.lower),
    "string(Int)": strict(str),
    "Text[Int]": strict(at),
    "Text[Int:Int]": strict(lambda text, start, stop: text[start:stop]),
    "Text[Int:]": strict(lambda text, start: text[start:]),
    'reduce("+", Texts)': fold(operator.add),
}
FORMS["TextList"]["split(Text, Text[:1])"] = strict(
    lambda text, mark: tuple(text.split(mark[0]) if mark else text), ()
)
for sign, function in SUMS.items():
    FORMS["Int"][f"Int {sign} Int"] = FORMS["Number"][f"Number {sign} Number"] = strict(function)
for type_ in LITERALS:
    FORMS["Bool"][f"{type_} == {type_}"] = equal
    FORMS["Bool"][f"{type_} != {type_}"] = lambda left, right: not equal(left, right)
for type_ in ("Number", "Text", "Texts", "Numbers"):
    FORMS["Bool"] |= {
        f"{type_} {sign} {type_}": strict(test, False) for sign, test in ORDERS.items()
    }
for type_, element in ELEMENTS.items():
    FORMS["Int"][f"size({type_})"] = len
    FORMS["Bool"][f"{element} in {type_}"] = lambda value, values: value in values
    FORMS["Bool"][f"{element} not in {type_}"] = lambda value, values: value not in values
    if type_.endswith("List"):
        FORMS[element][f"{type_}[Int]"] = strict(at)
        FORMS[type_][f"[{element}, {element}]"] = lambda *values: values
        FORMS[type_][f"{type_} + {type_}"] = operator.add
        FORMS[type_][f"{type_}[Int:Int]"] = strict(lambda values, a, b: values[a:b], ())
    else:
        FORMS[type_][f"{{{element}, {element}}}"] = lambda *values: frozenset(values)
        FORMS[type_][f"{type_} + {element}List"] = frozenset.union
        FORMS[type_] |= {
            f"{type_} {sign} {type_}": meaning for sign, meaning in SET_ALGEBRA.items()
        }

PLACEHOLDER = re.compile(rf"\b({'|'.join(LITERALS)})\b")
LAMBDAS = {
    "exists": lambda values, body: any(truth(body(value)) for value in values),
    "select": lambda values, body: type(values)(value for value in values if truth(body(value))),
    "map": lambda values, body: type(values)(map(body, values)),
}


def expression(random, type_, depth, variables):
    """Its text, and its value as a function of the row, the context and the variables."""
    if depth == 0 or random.random() < 0.1:
        return leaf(random, type_, variables)
    if (type_ == "Bool" or type_ in ELEMENTS) and random.random() < 0.3:
        return over_elements(random, type_, depth, variables)
    template, meaning = random.choice(list(FORMS[type_].items()))
    operands = [
        expression(random, each, depth - 1, variables) for each in PLACEHOLDER.findall(template)
    ]
    texts = (text for text, _ in operands)

    def read(scope):
        value = meaning(*(operand(scope) for _, operand in operands))
        return NAN if value != value else value

    return f"({PLACEHOLDER.sub(lambda _: next(texts), template)})", read


def leaf(random, type_, variables):
    bound = [name for name, bound_type in variables.items() if bound_type == type_]
    if bound and random.random() < 0.6:
        name = random.choice(bound)
        return f"'{name}'", lambda scope: scope[name]
    if not PROPERTIES[type_] or random.random() < 0.25:
        text, value = random.choice(list(LITERALS[type_].items()))
        return text, lambda scope: value
    name = random.choice(PROPERTIES[type_])
    if random.random() < 0.25:
        record = random.choice(["context_item", "context_user"])
        return f'{record}["{name}"]', lambda scope: stored(scope[record], name)
    return f"'{name}'", lambda scope: stored(scope["row"], name)


def over_elements(random, type_, depth, variables):
    if type_ == "Bool":
        function, source_type, body_type = "exists", random.choice(list(ELEMENTS)), "Bool"
    elif random.random() < 0.5:
        function, source_type, body_type = "select", type_, "Bool"
    else:
        alike = [each for each in ELEMENTS if each.endswith("List") == type_.endswith("List")]
        function, source_type, body_type = "map", random.choice(alike), ELEMENTS[type_]
    name = random.choice("xy")
    source_text, source = expression(random, source_type, random.randrange(depth), variables)
    body_text, body = expression(
        random, body_type, depth - 1, variables | {name: ELEMENTS[source_type]}
    )
    return (
        f"{function}(lambda '{name}': {body_text}, {source_text})",
        lambda scope: LAMBDAS[function](source(scope), lambda value: body(scope | {name: value})),
    )


@pytest.mark.parametrize("rows_for_passes", [1, 100], ids=["lambdas in passes", "flat lambdas"])
@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(rows=st.lists(ROWS, max_size=6), user=ROWS, random=st.randoms(use_true_random=True))
def test_columns_agree_with_rows(rows, user, random, rows_for_passes, table_of, monkeypatch):
    monkeypatch.setattr(evaluator, "FEWEST_ROWS_FOR_PASSES", rows_for_passes)
    items = table_of("itemId", TYPES, {str(number): row for number, row in enumerate(rows)})
    context = Context(items, table_of("userId", TYPES, {"u": user}), item="0", user="u")
    records = {"context_item": rows[0] if rows else {}, "context_user": user}
    for type_ in [*LITERALS, "Bool", "Bool", "Bool", "Number"] * 2:
        text, read = expression(random, type_, random.randint(1, 4), {})
        expected = [read({"row": row, **records}) for row in rows]
        parsed = parse(text)
        assert parsed.values(items, context, range(len(rows))) == as_json(tuple(expected)), text
        if type_ == "Bool":
            assert parsed.mask(items, context).tolist() == list(map(truth, expected)), text
            for row, value in enumerate(expected[:2]):
                assert bool(parsed.failed_clauses(items, context, row)) != truth(value), text
        if type_ == "Number":
            weights = [1 if value in (None, NAN) else max(value, 0) for value in expected]
            assert parsed.weights(items, context).tolist() == np.float32(weights).tolist(), text


@pytest.mark.parametrize("seed", range(10))
def test_geography_agrees_with_vector_geometry(seed, table_of):
    def direction(latitude, longitude):
        north, east = math.radians(latitude), math.radians(longitude)
        width = math.cos(north)
        return np.array([width * math.cos(east), width * math.sin(east), math.sin(north)])

    random = np.random.default_rng(seed)
    centre = random.uniform([-60, -180], [60, 180])
    corners = (centre + random.uniform(-30, 30, (3, 2))).tolist()
    points = (centre + random.uniform(-30, 30, (300, 2))).tolist()
    rows = {str(n): {"lat": lat, "lon": lon} for n, (lat, lon) in enumerate(points)}
    items = table_of("itemId", {"lat": "double", "lon": "double"}, rows)
    basis = np.column_stack([direction(*corner) for corner in corners])

    inside = parse(f"['lat', 'lon'] in geo_polygon({corners})").mask(items, Context(items))
    assert inside.tolist() == [min(np.linalg.solve(basis, direction(*at))) > 0 for at in points]
    metres = parse(f"earth_distance(['lat', 'lon'], {corners[0]})").weights(items, Context(items))
    assert metres == pytest.approx(
        [6_371_000 * math.acos(direction(*at) @ basis[:, 0]) for at in points]
    )
