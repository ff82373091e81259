"""A generated shop whose customers have tastes, so that there is something to learn."""

import csv
import io
import random
from collections.abc import Iterable
from typing import Any

_AISLES = {
    "coffee": "espresso-beans grinder moka-pot milk-frother filter-papers tamper cold-brew-jug",
    "camping": "tent sleeping-bag headlamp camp-stove hammock water-filter dry-bag",
    "baking": "loaf-tin rolling-pin rye-flour whisk cooling-rack piping-bag dough-scraper",
    "cycling": "helmet bike-pump chain-oil bike-light pannier inner-tube bike-lock",
    "garden": "trowel tomato-seeds watering-can secateurs compost plant-pot twine",
    "drawing": "sketchbook charcoal ink-pen watercolours easel brush-set eraser",
}
_GRADES = ("basic", "plus", "pro")
_FIRST_SECOND = 1_790_000_000
_SECONDS = 90 * 86_400


def _as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def generate(customers: int, seed: int = 0) -> tuple[bytes, bytes]:
    """The events and the catalogue, as CSV. Each customer favours one aisle."""
    rng = random.Random(seed)
    shelves = {
        aisle: [f"{thing}-{grade}" for grade in _GRADES for thing in things.split()]
        for aisle, things in _AISLES.items()
    }
    catalogue = [
        (item, item.replace("-", " ").capitalize(), aisle, rng.randrange(300, 9000) / 100)
        for aisle, shelf in shelves.items()
        for item in shelf
    ]
    events = []
    for customer in range(1, customers + 1):
        favourite = rng.choice(list(shelves))
        for _ in range(rng.randint(4, 12)):
            shelf = shelves[favourite if rng.random() < 0.9 else rng.choice(list(shelves))]
            item = shelf[int(rng.triangular(0, len(shelf), 0))]
            kind = "purchase" if rng.random() < 0.3 else "view"
            events.append((f"user-{customer}", item, kind, _FIRST_SECOND + rng.randrange(_SECONDS)))
    return (
        _as_csv([("user_id", "item_id", "event", "timestamp"), *events]),
        _as_csv([("item_id", "title", "aisle", "price"), *catalogue]),
    )
