"""Whatever the text, the outcome is a result or a ReqlError with a position."""

import json
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recengine.reql import Context, ReqlError, parse
from recengine.reql.functions import FUNCTIONS

ATOMS = [
    *["'price'", "'stock'", "'title'", "'on-sale:eu'", "'added'", "'tags'", "'photos'", "'place'"],
    *["'itemId'", "'x'", "null", "true", "now", "0", "-1", "2.5", "1e999", "9223372036854775807"],
    *['""', '"a"', '"("', "{}", "[]", "{1, 2}", '{"a", 1}', "[1, 2]", "[[0, 0], [1, 0], [0, 1]]"],
    *['context_user["likes"]', 'context_item["place"]', "geo_radius('place', 1)", "[null]"],
]
SIGNS = ["+", "-", "*", "/", "%", "&", "==", "!=", "<", ">=", "~", "in", "not in", "and", "or"]
TEMPLATES = [
    *(f"(# {sign} #)" for sign in SIGNS),
    *(
        f"{name}({', '.join('#' * n)})"
        for name, f in FUNCTIONS.items()
        for n in (1, 2, 4)
        if n in f.counts
    ),
    *(f"{name}(lambda 'x': #, #)" for name in ("map", "select", "exists")),
    *(f'reduce("{sign}", #)' for sign in ("+", "-", "/", "&", "and")),
    *["(-#)", "(not #)", "#[#]", "#[#:#]", "{#}", "{#, #}", "[#]", "[#, #]", "(if # then # else #)"]
    * 2,
    'item_values(#)["tags"]',
]
PIECES = [
    *ATOMS,
    *SIGNS,
    *"()[]{},:'\"\\\n",
    "//",
    "if",
    "then",
    "else",
    "not",
    "lambda",
    "map",
    "size",
]
PIECES += ["context_user", "item_values", "reduce", "\\u", "\ud800", "\0", "İn", "9" * 5000]

fuzz = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def outcome(text, use):
    try:
        use(parse(text))
    except ReqlError as error:
        position, message = error.position, str(error)
    else:
        return None
    assert 0 <= position <= len(text), text
    assert message.encode().startswith(b"ReQL error at line "), text
    return message


def untyped_expression(random, depth):
    if depth == 0 or random.random() < 0.3:
        return random.choice(ATOMS)
    return re.sub("#", lambda _: untyped_expression(random, depth - 1), random.choice(TEMPLATES))


@settings(fuzz, max_examples=1000)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_parses_or_is_refused(text):
    assert outcome(text, repr) == outcome(text, repr)


@settings(fuzz, max_examples=50)
@given(random=st.randoms(use_true_random=True))
def test_a_damaged_expression_is_evaluated_or_refused(random, items, context):
    for _ in range(50):
        text = untyped_expression(random, 3)
        at = random.randrange(len(text))
        text = text[:at] + random.choice(["", *PIECES]) + text[at + random.randrange(4) :]
        outcome(text, lambda parsed: parsed.mask(items, context))


@settings(fuzz, max_examples=100)
@given(random=st.randoms(use_true_random=True))
def test_type_errors_do_not_depend_on_the_data(random, items, no_items, users, context):
    def as_json(table, context, rows):
        return lambda parsed: json.dumps(parsed.values(table, context, rows), allow_nan=False)

    for _ in range(50):
        text = untyped_expression(random, random.randint(1, 3))
        without_data = outcome(text, as_json(no_items, Context(no_items, users), []))
        for rows in ([0], [0, 1, 2]):
            with_data = outcome(text, as_json(items, context, rows))
            if "regular expression" not in f"{with_data}{without_data}":  # a value's fault
                assert with_data == without_data, text
