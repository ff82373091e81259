"""Filters, boosters, contexts and caching."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from recengine.reql import Context, ReqlError, UnknownPropertyError, UserLookup, parse, strings


def test_a_filter_excludes_null(items, context):
    assert parse("'on-sale:eu'").mask(items, context).tolist() == [True, False, False]
    assert parse("null").mask(items, context).tolist() == [False] * 3
    assert parse("true").mask(items, context).tolist() == [True] * 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("'price'", [9.5, 20, 1]),
        ("6 / 'stock'", [2, 1, 1]),
        ("'stock' - 1", [2, 0, 1]),
        ("null", [1, 1, 1]),
        ("1e999", [np.float32(1e30)] * 3),
    ],
)
def test_a_booster_is_finite_and_not_negative(text, expected, items, context):
    weights = parse(text).weights(items, context)
    assert weights.dtype == np.float32
    assert weights.tolist() == expected


def test_the_wrong_result_type_is_refused_even_with_no_rows(no_items):
    with pytest.raises(ReqlError, match="column 1: A filter must give a boolean"):
        parse("'price'").mask(no_items, Context(no_items))
    with pytest.raises(ReqlError, match="A booster must give a number"):
        parse("'price' > 1").weights(no_items, Context(no_items))


def test_a_cached_filter_is_not_served_as_a_booster(items, context):
    parse("'price' > 1").mask(items, context)
    with pytest.raises(ReqlError, match="booster"):
        parse("'price' > 1").weights(items, context)


def test_users_are_filtered_by_their_own_properties(users, context):
    text = """'userId' != "bob" and 'budget' > context_item["price"]"""
    assert parse(text).mask(users, context).tolist() == [True, False]
    with pytest.raises(UnknownPropertyError, match="user property 'itemId'"):
        parse("'itemId'").values(users, context, [0])


@pytest.mark.parametrize("id_", [None, "stranger"])
def test_an_absent_or_unknown_item_or_user_has_null_properties(id_, items, users):
    text = '[context_item["itemId"], context_user["userId"], '
    text += 'context_item["title"], context_user["budget"]]'
    for source in (users, UserLookup(users.properties.types, {}.get)):
        context = Context(items, source, item=id_, user=id_)
        assert parse(text).values(items, context, [0]) == [[id_, id_, None, None]]


def test_a_user_is_fetched_once_and_only_if_needed(items):
    fetched = []

    def fetch(user):
        fetched.append(user)
        return {"budget": 10, "likes": ["red", "red"]}

    context = Context(items, UserLookup({"budget": "int", "likes": "set"}, fetch), user="ann")
    parse("""'title' != context_user["userId"]""").mask(items, context)
    assert fetched == []
    affordable = parse("""'price' < context_user["budget"]""")
    assert affordable.mask(items, context).tolist() == [True, False, False]
    assert parse('context_user["likes"]').values(items, context, [0]) == [["red"]]
    assert fetched == ["ann"]
    assert affordable.uses_context_user
    assert not affordable.uses_context_item


def test_text_is_parsed_once():
    assert parse("1 + 1") is parse(" 1 + 1".strip())


@pytest.mark.parametrize(("text", "use"), [("'on-sale:eu'", "mask"), ("'price' * 2", "weights")])
def test_a_result_is_cached_and_read_only(text, use, items, no_items, context):
    expression = parse(text)
    assert not expression.is_cached(items)
    first = getattr(expression, use)(items, context)
    assert expression.is_cached(items)
    assert not expression.is_cached(no_items)
    assert getattr(expression, use)(items, Context(items)) is first
    assert not first.flags.writeable


@pytest.mark.parametrize(
    "text", ['context_item["price"]', 'context_user["budget"]', "now()", "random()"]
)
def test_nothing_of_one_request_reaches_another(text, items, users, context):
    expression = parse(f"max(map(lambda 'x': 'x' + {text}, [1, 'stock']))")
    first = expression.weights(items, context)
    second = expression.weights(items, Context(items, users, item="b", user="bob"))
    assert first[0] != second[0]
    assert not expression.is_cached(items)


def test_the_fixed_parts_of_a_personal_filter_are_evaluated_once(items, users, monkeypatch):
    calls, matches = [], strings.matches
    monkeypatch.setattr(strings, "matches", lambda *sides: calls.append(1) or matches(*sides))
    expression = parse("""'title' ~ "k" and 'price' < context_user["budget"]""")
    masks = [expression.mask(items, Context(items, users, user=user)) for user in ("ann", "bob")]
    assert [mask.tolist() for mask in masks] == [[True, False, False], [False] * 3]
    assert len(calls) == 1


def test_values_of_some_rows_and_whole_columns_do_not_mix_in_the_cache(items, context):
    expression = parse("'price' * 2 + (now - now)")
    assert expression.values(items, context, [1]) == [40]
    assert expression.weights(items, context).tolist() == [19, 40, 1]
    assert expression.values(items, context, np.array([1, -1, 0])) == [40, None, 19]


def test_users_see_the_current_items(users, items, no_items):
    expression = parse("""item_values("a")["price"] < 'budget' and true""")
    assert expression.mask(users, Context(items)).tolist() == [True, False]
    assert expression.mask(users, Context(no_items)).tolist() == [False, False]


def test_many_items_are_looked_up_at_once(table_of):
    rows = {str(n): {"n": n, "next": str(n + 1) if n else None} for n in range(1500)}
    table = table_of("itemId", {"n": "int", "next": "string"}, rows)
    weights = parse("""item_values('next')["n"]""").weights(table, Context(table))
    assert weights.tolist() == [1, *range(2, 1500), 1]


def test_random_differs_by_row_and_by_element(items, context):
    rows = parse("map(lambda 'x': random(), [1, 2])").values(items, context, [0, 1, 2])
    assert len({value for row in rows for value in row}) == 6


def test_the_cache_stays_within_its_bytes_under_threads(table_of):
    rows = {str(n): {"n": n} for n in range(1000)}
    table = table_of("itemId", {"n": "int"}, rows, cache_bytes=20_000)

    def count(limit):
        return parse(f"'n' < {limit} and 'n' >= 0").mask(table, Context(table)).sum()

    limits = [*range(50)] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, limits)) == limits
    assert 0 < table.cache.nbytes <= 20_000


def test_failed_clauses_are_those_that_exclude_the_row(items, context):
    expression = parse("""('price' < 10 AND 'stock') // cheap\n and ("big" in 'tags' or false)""")
    assert [expression.failed_clauses(items, context, row) for row in range(3)] == [
        [],
        ["'price' < 10", "'stock'"],
        ["'price' < 10", "'stock'", """("big" in 'tags' or false)"""],
    ]
    assert parse(" false or 'stock' > 1").failed_clauses(items, context, 1) == [
        "false or 'stock' > 1"
    ]
