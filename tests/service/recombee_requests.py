"""Building Recombee's batches and signed URLs by hand."""

import hmac
import time


def entry(method, path, params=None):
    return {"method": method, "path": path} | ({} if params is None else {"params": params})


def codes(answers):
    return [answer["code"] for answer in answers]


def batch(shop, *entries):
    return shop.call("POST", "/batch/", {"requests": entries})


def signed(target, token, by="hmac", age=0):
    message = f"{target}{'&' if '?' in target else '?'}{by}_timestamp={int(time.time() - age)}"
    return f"{message}&{by}_sign={hmac.digest(token.encode(), message.encode(), 'sha1').hex()}"


def declare(shop, side="items", **types):
    for name, type_ in types.items():
        shop.call("PUT", f"/{side}/properties/{name}", {"type": type_})


def store(shop, id_, side="items", **values):
    shop.call("POST", f"/{side}/{id_}", values | {"!cascadeCreate": True})
