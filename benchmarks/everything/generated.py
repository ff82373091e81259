"""A seeded shop whose users, items and vocabulary all grow with its events."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.matrices import likes
from recengine import Dataset

EVENTS_A_USER, EVENTS_AN_ITEM, DEPARTMENTS, LOYALTY = 10, 100, 20, 0.7
KINDS = {"view": 0.6, "add_to_cart": 0.08, "purchase": 0.07, "rating": 0.25}
NEW_YEAR, YEAR, HOUR = 1_735_689_600, 365 * 86_400, 3600
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def long_tailed(rng, choices, shape):
    """Numbers below `choices`, the low ones far more often."""
    return (choices * rng.random(shape) ** 3).astype(int)


def labels(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def joined(words, picks, separator):
    return pc.binary_join_element_wise(*(words.take(column) for column in picks.T), separator)


def with_gaps(rng, columns):
    """One cell in twenty is empty, but none of the first row."""
    rows = len(next(iter(columns.values())))
    is_set = (rng.random((len(columns), rows)) >= 0.05) | (np.arange(rows) == 0)
    return {
        name: pc.if_else(own, column, None)
        for own, (name, column) in zip(is_set, columns.items(), strict=True)
    }


def tags(rng, rows, count):
    return joined(labels("tag-", np.arange(1000)), long_tailed(rng, 1000, (rows, count)), "|")


def times(seconds):
    return pa.array(seconds, pa.timestamp("s"))


def generate_items(rng, count):
    size = int(100 * count**0.5)  # Heaps' law
    words = joined(pa.array(SYLLABLES), rng.integers(len(SYLLABLES), size=(size, 3)), "")
    columns = {
        "title": joined(words, long_tailed(rng, size, (count, 4)), " "),
        "description": joined(words, long_tailed(rng, size, (count, 25)), " "),
        "department": labels("department-", np.arange(count) % DEPARTMENTS),
        "brand": labels("brand-", long_tailed(rng, 500, count)),
        "tags": tags(rng, count, 4),
        "price": rng.lognormal(3, 1, count).round(2),
        "stock": rng.integers(20, size=count),
        "available": rng.random(count) < 0.9,
        "added": times(NEW_YEAR + rng.integers(YEAR, size=count)),
        "lat": rng.uniform(45, 55, count).round(4),
        "lon": rng.uniform(5, 25, count).round(4),
    }
    return pa.table({"item_id": labels("sku-", rng.permutation(count))} | with_gaps(rng, columns))


def generate_users(rng, count):
    columns = {
        "age": rng.integers(18, 80, count),
        "country": labels("country-", long_tailed(rng, 30, count)),
        "likes": tags(rng, count, 3),
        "lat": rng.uniform(45, 55, count).round(4),
        "lon": rng.uniform(5, 25, count).round(4),
    }
    ids = pa.array([f"u{number:015x}" for number in rng.integers(2**60, size=count)])
    return pa.table({"user_id": ids} | with_gaps(rng, columns))


class GeneratedShop:
    """Users favour a department, and come for three visits of an hour in the year."""

    def __init__(self, count, seed, folder):
        rng, self.folder = np.random.default_rng(seed), folder
        self.users = generate_users(rng, count // EVENTS_A_USER)
        self.items = generate_items(rng, count // EVENTS_AN_ITEM)
        activity = rng.lognormal(0, 1, len(self.users))
        users = rng.choice(len(self.users), count, p=activity / activity.sum())
        is_loyal = rng.random(count) < LOYALTY
        departments = np.where(is_loyal, users, rng.integers(DEPARTMENTS, size=count)) % DEPARTMENTS
        items = long_tailed(rng, len(self.items) // DEPARTMENTS, count) * DEPARTMENTS + departments
        visits = NEW_YEAR + rng.integers(YEAR, size=(len(self.users), 3))
        seconds = visits[users, rng.integers(3, size=count)] + rng.integers(HOUR, size=count)
        kinds = rng.choice(len(KINDS), count, p=list(KINDS.values()))
        stars = np.clip(rng.normal(3 + is_loyal, 1).round(), 1, 5).astype(int)

        # No user does two things in one second, so that every row is an event of its own.
        _, log = np.unique(seconds * len(self.users) + users, return_index=True)
        self.user_rows, self.item_rows, self.seconds = users[log], items[log], seconds[log]
        self.events = pa.table(
            {
                "user_id": self.users["user_id"].take(self.user_rows),
                "item_id": self.items["item_id"].take(self.item_rows),
                "event_type": pa.array(list(KINDS)).take(kinds[log]),
                "rating": pa.array(stars[log], mask=kinds[log] != list(KINDS).index("rating")),
                "timestamp": times(self.seconds),
            }
        )
        self.user_ids = self.users["user_id"].take(rng.permutation(np.unique(users))).to_pylist()
        self.item_ids = self.items["item_id"].take(rng.permutation(np.unique(items))).to_pylist()

    def csv(self, part):
        """The file of `events`, `items` or `users`."""
        path = self.folder / f"{part}.csv"
        if not path.exists():
            write_csv(getattr(self, part), path)
        return path

    @cached_property
    def data(self):
        events = Dataset.read(self.csv("events"))
        return events.with_items(self.csv("items")).with_users(self.csv("users"))

    @cached_property
    def matrix(self):
        return likes(self.user_rows, self.item_rows, (len(self.users), len(self.items)))


def write_csv(table, path):
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
