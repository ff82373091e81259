"""Models.

Default parameters, but one epoch for `dcf`, `fm` and the neural models. Training in Python is
beside a peer's model of the same kind and size, or else beside `als`. A job also reads the events
and stores the model. That is all that it asks of the database, so only `als` and the models that
read each catalogue also run on PostgreSQL. A list is of ten, for another user at each call.
"""

from functools import cache, partial

from implicit.nearest_neighbours import CosineRecommender
from irspack import DenseSLIMRecommender, RP3betaRecommender

import recengine
from benchmarks.als_fits import fit_implicit, fit_irspack
from benchmarks.everything.generated import GeneratedShop
from benchmarks.everything.results import CUBIC, LINEAR, SORTING
from benchmarks.everything.site import ALS, baseline, in_turn
from recengine.algorithms.registry import ALGORITHMS
from recengine.parallel.pool import usable_cores
from tests.service.shops import Shop

ONE_EPOCH = ("cdl", "gru4rec", "autorec", "cfn", "cdae", "dcf", "fm", "wide-deep")
ON_BOTH_DATABASES = ("als", "content-knn", "demographic")
GROWTH = {"als": LINEAR, "ease": CUBIC}  # ease inverts a matrix of items by items


def params_of(name):
    return {"iterations": 1} if name in ONE_EPOCH else {}


def peers(matrix):
    als = (matrix, *ALS["params"].values(), usable_cores())
    cosine = CosineRecommender(100)
    return {
        "als": min(
            baseline("implicit", partial(fit_implicit, *als)),
            baseline("irspack", partial(fit_irspack, *als)),
            key=lambda peer: peer.seconds,
        ),
        "item-knn": baseline("implicit", partial(cosine.fit, matrix, show_progress=False)),
        "rp3beta": baseline("irspack", RP3betaRecommender(matrix, top_k=100).learn),
        "ease": baseline("irspack", DenseSLIMRecommender(matrix).learn),
    }


@cache
def warm_up(folder):
    """Imports torch, and loads every kernel and dictionary."""
    folder.mkdir()
    tiny = GeneratedShop(10_000, 0, folder)
    for name in ALGORITHMS:
        recengine.train(tiny.data, name, **params_of(name)).recommend(tiny.user_ids[:1])
    return tiny


def warm_worker(service, tiny):
    """Or its first jobs would include loading the dictionaries, and torch."""
    shop = Shop(service.api)
    shop.upload(tiny.csv("items").read_bytes(), kind="items")
    shop.upload(tiny.csv("events").read_bytes())
    name = "content-knn" if service.deployment.postgres else "cdl"
    shop.train({"algorithm": name, "params": params_of(name)})


def measure(site):
    tiny = warm_up(site.folder.parent / "tiny")
    for service in site.services:
        warm_worker(service, tiny)
    beside, user = peers(site.generated.matrix), in_turn(site.generated.user_ids)
    own_als = None
    for name in sorted(ALGORITHMS, key=lambda name: name != "als"):
        trained = one_model(site, name, beside.get(name, own_als), user)
        own_als = own_als or trained._replace(name="`als`")


def one_model(site, name, beside, user):
    growth, params, models = GROWTH.get(name, SORTING), params_of(name), {}
    data = site.generated.data
    training, listing = f"`{name}`: training", f"`{name}`: a list"

    def train():
        models["own"] = recengine.train(data, name, **params)

    def train_by_job(shop):
        models["stored"] = shop.train({"algorithm": name, "params": params})

    trained = site.python(training, train, growth, beside)
    for service in site.services if name in ON_BOTH_DATABASES else [site.sqlite]:
        shop = service.shop
        job = service.http(training, partial(train_by_job, shop), growth, trained)
        if name == "als":
            service.command(training, ["train", shop.id, name], growth, job)
        ask = partial(shop.for_user, model=models["stored"])
        service.http(listing, lambda ask=ask: ask(user()), LINEAR)
    site.python(listing, lambda: models["own"].recommend([user()]), LINEAR, site.sqlite.empty_route)
    return trained
