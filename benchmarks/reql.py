"""Times typical filters and boosters on a generated catalogue, and prints Markdown tables.

Usage: python benchmarks/reql.py [--items 100000]
"""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from recengine.data.properties import Properties, PropertyType
from recengine.data.vocabulary import Vocabulary
from recengine.reql import Context, Table, UserLookup, parse

ITEM_TYPES: dict[str, PropertyType] = {
    "price": "double",
    "stock": "int",
    "available": "boolean",
    "brand": "string",
    "title": "string",
    "tags": "set",
    "added": "timestamp",
    "lat": "double",
    "lon": "double",
}
USER_TYPES: dict[str, PropertyType] = {"likes": "set", "lat": "double", "lon": "double"}
USER = {"likes": [f"tag-{number}" for number in range(5)], "lat": 50.0, "lon": 14.5}

FILTERS = {
    "Comparisons": "'available' and 'stock' > 0 and 10 <= 'price' < 100",
    "String in a set literal": """'brand' in {"brand-1", "brand-2", "brand-3"}""",
    "Tag": """"tag-7" in 'tags'""",
    "Regular expression": r"""lower('title') ~ "\bword-1[0-9]\b" """,
    "Lambda": """exists(lambda 't': 't' ~ "^tag-1", 'tags')""",
    "Polygon": "['lat', 'lon'] in geo_polygon([[49, 13], [51, 14], [51, 16], [49, 15]])",
    "Up-sell": """'brand' == context_item["brand"] and 'price' > context_item["price"]""",
    "Recent": "'available' and 'added' > now() - 30 * 86400",
    "Shared tags": """size('tags' & context_user["likes"]) > 0""",
    "Lambda over the user's tags": """exists(lambda 't': 't' in 'tags', context_user["likes"])""",
    "Distance": """earth_distance('lat', 'lon', context_user["lat"], context_user["lon"]) < 5e4""",
}
BOOSTERS = {
    "Conditional": """if "tag-7" in 'tags' then 2 else if 'price' < 10 then 0.5 else 1""",
    "Same brand": """if 'brand' == context_item["brand"] then 1.5 else 1""",
    "Decay with age": "max(0.1, 1 - (now() - 'added') / (365 * 86400))",
    "Shared tags": """1 + 0.2 * size('tags' & context_user["likes"])""",
}


def generate(count: int) -> tuple[Vocabulary, Properties]:
    """500 brands, up to 8 of 1,000 tags, titles of 5 words; one value in twenty is unset."""
    random = np.random.default_rng(0)
    columns: dict[str, Any] = {
        "price": random.lognormal(3, 1, count),
        "stock": random.integers(0, 20, count),
        "available": random.random(count) < 0.9,
        "brand": [f"brand-{number}" for number in random.integers(0, 500, count)],
        "title": [
            " ".join(f"Word-{n}" for n in row) for row in random.integers(0, 5000, (count, 5))
        ],
        "tags": [
            [f"tag-{number}" for number in random.choice(1000, size, replace=False)]
            for size in random.integers(1, 9, count)
        ],
        "added": time.time() - random.uniform(0, 365 * 86400, count),
        "lat": random.uniform(45, 55, count),
        "lon": random.uniform(5, 25, count),
    }
    is_set = random.random((count, len(columns))) >= 0.05
    is_set[0] = True  # the context item
    rows = [
        {name: columns[name][row] for name in itertools.compress(columns, is_set[row])}
        for row in range(count)
    ]
    return Vocabulary([f"item-{row}" for row in range(count)]), Properties.from_rows(
        ITEM_TYPES, rows
    )


def milliseconds(call: Callable[[], object], repeats: int) -> str:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times) * 1000:.3g}"


def request(table: Table) -> Context:
    return Context(table, UserLookup(USER_TYPES, lambda _: USER), item="item-0", user="user")


def time_expression(use: str, text: str, table: Table) -> list[str]:
    def whole(table: Table) -> object:
        return getattr(parse(text), use)(table, request(table))

    rows = np.linspace(0, len(table) - 1, 10).astype(int)
    return [
        milliseconds(lambda: whole(Table("itemId", table.ids, table.properties)), 7),
        milliseconds(partial(whole, table), 101),
        milliseconds(lambda: parse(text).values(table, request(table), rows), 101),
    ]


def time_exclusions(count: int, table: Table) -> list[str]:
    """Each request brings a list that has not been seen before."""
    random = np.random.default_rng(1)
    lists = (table.ids.at(random.integers(0, len(table), count)) for _ in range(21))
    texts = [f"'available' and 'itemId' not in {{{json.dumps(ids)[1:-1]}}}" for ids in lists]
    to_parse, to_evaluate = iter(texts), iter(texts)
    return [
        milliseconds(lambda: parse(next(to_parse)), len(texts)),
        milliseconds(lambda: parse(next(to_evaluate)).mask(table, request(table)), len(texts)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    table = Table("itemId", *generate(parser.parse_args().items))

    print("| Expression | Depends on the request | First call | Later calls | Ten values |")
    print("| --- | --- | ---: | ---: | ---: |")
    for label, use, examples in (("Filter", "mask", FILTERS), ("Booster", "weights", BOOSTERS)):
        for name, text in examples.items():
            times = time_expression(use, text, table)
            depends = "no" if parse(text).is_cached(table) else "yes"
            print("|", " | ".join([f"{label}: {name.lower()}", depends, *times]), "|")

    print("\n| Ids in a new `not in` list | Parse | Evaluate |\n| ---: | ---: | ---: |")
    for count in (100, 10_000):
        print("|", " | ".join([f"{count:,}", *time_exclusions(count, table)]), "|")


if __name__ == "__main__":
    main()
