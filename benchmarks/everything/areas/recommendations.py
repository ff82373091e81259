"""Recommendations.

Lists of ten from `als`, for another user or item at each call. An exact list may have to look at
every item, so it may grow with them.
"""

import itertools
from functools import partial

from benchmarks.everything.areas.filters import BOOSTERS, FILTERS
from benchmarks.everything.results import CONSTANT, LINEAR
from benchmarks.everything.site import in_turn
from tests.service.recombee_requests import batch, codes, entry

OPTIONS = {
    "a cached filter and booster": {
        "filter": FILTERS["comparisons"],
        "booster": BOOSTERS["conditional"],
    },
    "rules about the user": {"filter": FILTERS["distance"], "booster": BOOSTERS["shared tags"]},
    "properties": {"returnProperties": True},
    "diversity": {"diversity": 0.5},
    "rotation": {"rotationRate": 0.5},
    "1,000 results": {"count": 1000},
}


def measure(site):
    for service in site.services:
        lists(service, in_turn(site.generated.user_ids), in_turn(site.generated.item_ids))


def lists(service, user, item):
    shop, http = service.shop, service.http

    def for_user(**options):
        return shop.for_user(user(), **options)

    def get(path):
        return lambda: shop.call("GET", path.format(user=user(), item=item()))

    to_user = http("Items to a user", for_user, LINEAR)
    service.command("Items to a user", ["recommend", shop.id, user()], LINEAR, to_user)
    for name, options in OPTIONS.items():
        http(f"The same with {name}", partial(for_user, **options), LINEAR)
    prices = itertools.count(20)
    http("The same with a new filter", lambda: for_user(filter=f"'price' < {next(prices)}"), LINEAR)
    first_pages = in_turn([for_user()["recommId"] for _ in range(50)])
    http("The next page", lambda: shop.call("GET", f"/recomms/next/items/{first_pages()}"), LINEAR)
    to_item = http("Items to an item", lambda: shop.for_item(item()), LINEAR)
    service.command("Items to an item", ["similar", shop.id, item()], LINEAR, to_item)
    users_to_user = get("/recomms/users/{user}/users/")
    http("Users to a user, the first time", users_to_user, LINEAR, once=True)
    http("Users to a user", users_to_user, LINEAR)
    http("Users to an item", get("/recomms/items/{item}/users/"), LINEAR)
    explained = http(
        "An explanation", get("/recomms/users/{user}/items/{item}/explanation/"), LINEAR
    )
    service.command("An explanation", ["explain", shop.id, user(), item()], LINEAR, explained)

    def batch_of_lists():
        entries = [entry("GET", f"/recomms/users/{user()}/items/") for _ in range(100)]
        assert set(codes(batch(shop, *entries))) == {200}

    http("A batch of 100 lists", batch_of_lists, LINEAR, to_user._replace(name="One list"))

    model = shop.train({"algorithm": "biased-mf"})

    def predict(count):
        pairs = [{"userId": user(), "itemId": item()} for _ in range(count)]
        shop.api.ok("POST", f"{shop.path}/predictions", json={"model": model, "pairs": pairs})

    predicted = http("A predicted rating", partial(predict, 1), CONSTANT)
    words = ["predict", shop.id, user(), item(), "--model", model]
    service.command("A predicted rating", words, CONSTANT, predicted)
    http("1,000 predicted ratings", partial(predict, 1000), CONSTANT)

    groups = [{"name": "control"}, {"name": "new", "model": model}]
    shop.api.ok("POST", f"{shop.path}/experiments", json={"id": "spring", "groups": groups})
    http("Items to a user, in an experiment", for_user, LINEAR)
    experiment = f"{shop.path}/experiments/spring"
    http("An experiment's results", partial(shop.api.ok, "GET", experiment), CONSTANT)
    shop.api.ok("POST", f"{experiment}/stop")
