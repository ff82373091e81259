"""No route names a deleted user or item, whatever a model or a process still remembers."""

import pytest
from shops import ids, succeeded, two_tastes

pytestmark = pytest.mark.parametrize("postgres", ["embedded"], indirect=True)

ALL = {"count": 500, "excludeSeen": False, "returnScores": True}


def everything_about(shop, first_page, model):
    """As text, from every route that lists users or items."""
    lists = [
        ("users/a1/items", ALL),
        ("users/a1/items", ALL | {"logic": "recombee:popular"}),
        ("users/a1/items", {"count": 200, "diversity": 0.5}),
        ("items/A1/items", ALL | {"targetUserId": "a1", "userImpact": 0.5}),
        ("users/a1/users", {"count": 500}),
        ("items/A1/users", ALL),
        (f"next/items/{first_page['recommId']}", {"count": 500}),
        *((f"users/fan/items/A{n}/explanation", ALL) for n in range(20)),
    ]
    found = [shop.call("POST", f"/recomms/{path}", options) for path, options in lists]
    found += [shop.call("GET", path) for path in ("/users/list/", "/items/A1/detailviews/")]
    if model:
        job = shop.submit("export", {"count": 100, "excludeSeen": False}, wait=200)
        found.append(shop.api.get(succeeded(job)["url"]).text)
    return str(found)


@pytest.mark.parametrize("algorithm", [None, "user-knn", "demographic"])
def test_no_route_names_a_deleted_user_or_item(shop, algorithm):
    user, item = "erased-user", "erased-item"
    fans = "".join(f"{fan},{item}\n{fan},A1\n" for fan in (user, "fan", "a2", "a3"))
    shop.upload(two_tastes() + fans)
    groups = "".join(f"{group}{n},{group}\n" for group in "ab" for n in range(30))
    shop.upload(f"user_id,group\n{groups}{user},a\nfan,a\n", kind="users")
    model = algorithm and shop.train({"algorithm": algorithm})
    earlier, kept = (shop.for_user("b0", count=1) for _ in range(2))
    assert item not in ids(kept)
    before = everything_about(shop, earlier, model)
    assert (user in before, item in before) == (True, True)

    shop.call("DELETE", f"/users/{user}")
    shop.call("DELETE", f"/items/{item}")
    assert "erased" not in everything_about(shop, kept, model)
    for path in (f"users/{user}/items/", f"users/{user}/users/", f"items/{item}/items/"):
        shop.refused(404, "GET", f"/recomms/{path}")


def test_a_deleted_item_gets_the_rating_of_an_unknown_one(shop):
    ratings = "".join(f"u{n},good,5\nu{n},bad,1\nu{n},fair{n},3\n" for n in range(20))
    shop.upload("user,item,rating\n" + ratings)
    shop.train({"algorithm": "biased-mf"})
    shop.call("DELETE", "/items/good")
    pairs = [{"userId": "u0", "itemId": item} for item in ("good", "unknown", "bad")]
    answer = shop.api.ok("POST", f"{shop.path}/predictions", json={"pairs": pairs})
    deleted, unknown, bad = (prediction["rating"] for prediction in answer["predictions"])
    assert deleted == unknown > bad
