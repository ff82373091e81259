"""Filters and boosters.

In Python, on a catalogue of as many items as the shop has users. A first call is on a new table,
and includes preparing the properties that it reads. The baseline is the first filter in pandas. The
next section has filters over HTTP.
"""

import json
from functools import partial

import numpy as np

from benchmarks.everything.generated import EVENTS_A_USER, generate_items, write_csv
from benchmarks.everything.results import CONSTANT, LINEAR
from benchmarks.everything.site import baseline
from recengine import Dataset
from recengine.reql import Context, Table, UserLookup, parse

USER_TYPES = {"likes": "set", "lat": "double", "lon": "double"}
USER = {"likes": [f"tag-{number}" for number in range(5)], "lat": 50.0, "lon": 14.5}
FILTERS = {
    "comparisons": "'available' and 'stock' > 0 and 10 <= 'price' < 100",
    "tag": """"tag-7" in 'tags'""",
    "regular expression": r"""lower('title') ~ "\bba[dk]" """,
    "lambda": """exists(lambda 't': 't' ~ "^tag-1", 'tags')""",
    "polygon": "['lat', 'lon'] in geo_polygon([[49, 13], [51, 14], [51, 16], [49, 15]])",
    "up-sell": """'brand' == context_item["brand"] and 'price' > context_item["price"]""",
    "lambda over the user's tags": """exists(lambda 't': 't' in 'tags', context_user["likes"])""",
    "distance": """earth_distance('lat', 'lon', context_user["lat"], context_user["lon"]) < 5e4""",
}
BOOSTERS = {
    "conditional": """if "tag-7" in 'tags' then 2 else if 'price' < 10 then 0.5 else 1""",
    "decay with age": "max(0.1, 1 - (now() - 'added') / (3650 * 86400))",
    "shared tags": """1 + 0.2 * size('tags' & context_user["likes"])""",
}


def measure(site):
    rng, path = np.random.default_rng(site.seed), site.folder / "catalogue.csv"
    items = generate_items(rng, site.events // EVENTS_A_USER)
    write_csv(items, path)
    first = items["item_id"][0].as_py()
    data = Dataset.from_frame({"user": ["ann"], "item": [first]}).with_items(path)
    new_table = partial(Table, "itemId", data.items, data.item_properties)
    table, frame = new_table(), items.to_pandas().astype({"available": bool})

    def apply(use, text, table=None, *rows):
        table = new_table() if table is None else table
        context = Context(table, UserLookup(USER_TYPES, lambda _: USER), item=first, user="ann")
        return getattr(parse(text), use)(table, context, *rows)

    beside = baseline(
        "pandas",
        lambda: frame["available"] & (frame["stock"] > 0) & frame["price"].between(10, 100),
    )
    for label, use, examples in (("Filter", "mask", FILTERS), ("Booster", "weights", BOOSTERS)):
        for name, text in examples.items():
            site.python(f"{label}, {name}: first call", partial(apply, use, text), LINEAR, beside)
            apply(use, text, table)
            later, growth = (
                ("cached", CONSTANT) if parse(text).is_cached(table) else ("later", LINEAR)
            )
            site.python(
                f"{label}, {name}: {later}", partial(apply, use, text, table), growth, beside
            )

    def leave_out():
        ids = table.ids.at(rng.integers(len(table), size=1000))
        return apply("mask", f"'itemId' not in {{{json.dumps(ids)[1:-1]}}}", table)

    site.python("Filter, a new list of 1,000 ids", leave_out, LINEAR, beside)
    values = partial(apply, "values", BOOSTERS["shared tags"], table, np.arange(10))
    site.python("An expression for ten results", values, CONSTANT, beside)
