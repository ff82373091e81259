"""Writes, batches and listing.

Every write is on disk before it is answered. Each change by filter is of a twentieth of the items,
with their events. A dataset's rows are counted when asked for, so that grows with them.
"""

from functools import partial

from benchmarks.everything.results import CONSTANT, LINEAR, SORTING
from benchmarks.everything.site import in_turn
from tests.service.recombee_requests import batch, codes, entry


def measure(site):
    for service in site.services:
        reads(service, in_turn(site.generated.user_ids), in_turn(site.generated.item_ids))
        writes(service, in_turn(site.generated.user_ids), in_turn(site.generated.item_ids))


def reads(service, user, item):
    shop, http = service.shop, service.http
    get = partial(shop.call, "GET")
    described = http("A dataset's counts", shop.describe, LINEAR)
    service.command("A dataset's counts", ["datasets", "show", shop.id], LINEAR, described)
    http("An item's values", lambda: get(f"/items/{item()}"), CONSTANT)
    http("A user's views", lambda: get(f"/users/{user()}/detailviews/"), CONSTANT)
    http("An item's views", lambda: get(f"/items/{item()}/detailviews/"), CONSTANT)
    http("100 users", partial(get, "/users/list/", count=100, returnProperties=True), CONSTANT)
    everyone = partial(service.download, f"/{shop.id}/users/list/", returnProperties=True)
    http("All users", everyone, SORTING)
    by_filter = partial(get, "/users/list/", filter="'age' > 75")
    http("Users by filter, the first time", by_filter, LINEAR, once=True)
    http("Users by filter", by_filter, LINEAR)
    http("Items by filter", partial(get, "/items/list/", filter="'price' < 5"), LINEAR)


def writes(service, user, item):
    shop, http, price = service.shop, service.http, in_turn(range(1, 9973))

    def write_batch(new_entry):
        assert set(codes(batch(shop, *(new_entry() for _ in range(1000))))) == {200}

    def set_price():
        return shop.call("POST", f"/items/{item()}", {"price": price()})

    def view_entry():
        return entry("POST", "/detailviews/", {"userId": user(), "itemId": item()})

    def price_entry():
        return entry("POST", f"/items/{item()}", {"price": price()})

    def age_then_filter():
        shop.call("POST", f"/users/{user()}", {"age": price()})
        shop.call("GET", "/users/list/", filter="'age' == 0")

    one = http("An event", lambda: shop.view(user(), item()), CONSTANT)._replace(name="One event")
    http("An item's price", set_price, CONSTANT)
    http("A batch of 1,000 events", partial(write_batch, view_entry), CONSTANT, one)
    http("A batch of 1,000 prices", partial(write_batch, price_entry), CONSTANT, one)
    filtered = partial(shop.for_user, filter="'price' < 20 and \"tag-7\" not in 'tags'")
    http("A price, then a filtered list", lambda: (set_price(), filtered(user())), LINEAR)
    http("An age, then users by filter", age_then_filter, LINEAR)
    http("Merging two users", lambda: shop.call("PUT", f"/users/{user()}/merge/{user()}"), CONSTANT)
    http("Deleting a user", lambda: shop.call("DELETE", f"/users/{user()}"), CONSTANT)
    http("Deleting an item", lambda: shop.call("DELETE", f"/items/{item()}"), CONSTANT, once=True)
    department = {"filter": "'department' == \"department-3\""}
    change = partial(shop.call, "POST", "/more-items/", department | {"changes": {"stock": 0}})
    http("Changing items by filter", change, LINEAR, once=True)
    delete = partial(shop.call, "DELETE", "/more-items/", department)
    http("Deleting items by filter", delete, LINEAR, once=True)
    http(
        "Deleting a property",
        partial(shop.call, "DELETE", "/users/properties/age"),
        LINEAR,
        once=True,
    )
