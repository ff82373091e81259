"""Large real expressions are accepted, and ruinous ones refused."""

import pytest

from recengine.reql import Context, ReqlError, limits, parse


def numbers(count):
    return "{" + ",".join(map(str, range(count))) + "}"


def nested(template, innermost, times):
    for _ in range(times):
        innermost = template.replace("#", innermost)
    return innermost


@pytest.mark.parametrize(
    "text",
    [
        "'itemId' in {" + ", ".join(f'"{n:036}"' for n in range(10_000)) + ', "a"}',
        f"'stock' - 1 in {numbers(10_000)}",
        " or ".join(f"'stock' == {n}" for n in range(1, 1000)),
        nested("(# or 'stock' == 3)", "false", 500),
        "".join(f"if 'stock' == {n} then true else " for n in range(1, 500)) + "false",
        " + ".join(["'stock'"] * 1000) + " > 0",
        nested("(#)", "'stock' == 3", 2000),
        nested("abs(#)", "'stock'", 62) + " == 3",
        nested("exists(lambda 'x': # and 'x', ['stock'])", "'stock'", 30),
    ],
    ids=lambda text: text[:30],
)
def test_long_generated_expressions_work(text, items, context):
    assert parse(text).mask(items, context).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" " * 1_000_001, "characters"),
        ("(" * 20_000, "tokens"),
        ("not " * 100 + "true", "levels of nesting"),
        (nested("map(lambda 'x': [['x']], #)", "[1]", 10), "levels of collections"),
        (
            f"map(lambda 'x': map(lambda 'y': 'x' + 'y', {numbers(5000)}), {numbers(5000)})",
            "elements",
        ),
        (f"""map(lambda 'x': string('x') + "{"a" * 50_000}", {numbers(5000)})""", "bytes of text"),
        (f"""'title' ~ "{"a" * 5001}" """, "characters in a regular expression"),
        (f""" "{"ab" * 50_000}" ~ "a.{{1000}}c" """, "steps"),
        (f"""split('title', "{"a" * 33}")""", "separator"),
    ],
    ids=lambda text: text[:30],
)
def test_an_expression_past_a_limit_is_refused(text, message, items, context):
    with pytest.raises(ReqlError, match=f"line 1, column .*{message}"):
        parse(text).values(items, context, [0])


@pytest.mark.parametrize(
    ("limit", "amount", "text"),
    [
        ("MAX_TEXT_BYTES", 10_000, nested("map(lambda 'x': 'x' + 'x', #)", "['title']", 40)),
        ("MAX_ELEMENTS", 10_000, nested("map(lambda 'x': 'x' + 'x', #)", "['photos']", 40)),
        ("MAX_HELD_BYTES", 10_000, " and ".join(["['price', 1]"] * 200)),
        ("MAX_PYTHON_VALUES", 100, f"string({numbers(101)})"),
        ("MAX_SECONDS", -1, "'price' > 1"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_growth_stops_at_the_limit(limit, amount, text, items, context, monkeypatch):
    monkeypatch.setattr(limits, limit, amount)
    with pytest.raises(ReqlError, match=f"{amount:,}"):
        parse(f"boolean({text})").mask(items, context)


def test_a_pattern_that_would_backtrack_is_matched_in_batches(table_of, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PATTERN_STEPS", 5000)
    rows = {str(n): {"text": "a" * (100 + n) + "!" * (n % 2)} for n in range(100)}
    table = table_of("itemId", {"text": "string"}, rows)
    assert (
        parse("""'text' ~ "^(a+)+$" """).mask(table, Context(table)).tolist() == [True, False] * 50
    )


def test_a_lambda_over_a_shared_set_does_not_multiply_the_table(table_of, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ELEMENTS", 1000)
    table = table_of("itemId", {"tags": "set"}, {str(n): {"tags": [str(n)]} for n in range(500)})
    text = f"exists(lambda 'x': string('x') in 'tags', {numbers(300)})"
    assert parse(text).mask(table, Context(table)).tolist() == [True] * 300 + [False] * 200
