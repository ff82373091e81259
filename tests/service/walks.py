"""A dataset that has one of everything, and requests for routes that a test has never heard of."""

import re

from recombee_requests import declare, store
from shops import SMALL_ALS, Shop, succeeded, two_tastes

_ADDRESS = re.compile(r"url|uri|host|address|dsn", re.IGNORECASE)
_EXAMPLE_MODEL = re.compile(r"[0-9a-f]{6}\.\.\.")


def furnish(shop, finish=lambda job: None):
    """Its ids, by the names of path parameters. `finish` runs a job where no worker would."""

    def ended(job):
        finish(job)
        return job["id"], succeeded(shop.job(job, wait=200))

    upload, _ = ended(shop.submit_upload(two_tastes(users=20, items=20)))
    declare(shop, price="double", title="string", tags="set", added="timestamp", stock="int")
    declare(shop, "users", title="string")
    store(shop, "A0", price=2.5, title="tea", tags=["hot"])
    models = [ended(shop.submit("training", SMALL_ALS))[1]["modelId"] for _ in range(2)]
    export, _ = ended(shop.submit("export", {}))
    shop.api.ok("PUT", f"{shop.path}/scenarios/{shop.id}", json={"model": models[0]})
    return {
        "dataset": shop.id,
        "job": export,
        "importId": upload,
        "model": models[1],
        "otherModel": models[0],
        "scenario": shop.id,
        "recommId": shop.for_user("a0")["recommId"],
        "name": "title",
        "part": "items",
        "itemId": "A0",
        "userId": "a0",
        "targetUserId": "a1",
        "sourceUserId": "a2",
    }


def furnished_shop(api, **options):
    shop = Shop(api)
    shop.ids = furnish(shop, **options)
    return shop


def filled(path, ids):
    return re.sub(r"{(\w+)[^}]*}", lambda found: ids.get(found[1], "x"), path)


def operations_of(document):
    paths = document["paths"]
    return [(method.upper(), path, paths[path][method]) for path in paths for method in paths[path]]


def example_of(operation, *models):
    """Its JSON body's example, which names these models in turn; or None."""
    form = operation.get("requestBody", {}).get("content", {}).get("application/json")
    if form is None:
        return None
    waiting = list(models)

    def real(value):
        if isinstance(value, dict):
            return {name: real(part) for name, part in value.items()}
        if isinstance(value, list):
            return [real(part) for part in value]
        is_model = isinstance(value, str) and _EXAMPLE_MODEL.fullmatch(value)
        return waiting.pop(0) if is_model and waiting else value

    return real(form.get("example") or form["schema"]["examples"][0])


def pinned(body, path, port):
    """Whatever could make the service connect somewhere names this port of loopback instead."""
    if isinstance(body, list):
        return [pinned(part, path, port) for part in body]
    if not isinstance(body, dict):
        return body
    scheme = "postgresql://nobody@" if "/sources" in path else "http://"
    own = f"{scheme}127.0.0.1:{port}/nothing"
    return {
        name: own if _ADDRESS.search(str(name)) else pinned(part, path, port)
        for name, part in body.items()
    }
