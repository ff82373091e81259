"""A dataset on a running service, and small files to fill it with."""

import random
import uuid
from urllib.parse import quote

SMALL_ALS = {"algorithm": "als", "params": {"factors": 4, "alpha": 10, "regularization": 0.02}}


def two_tastes(users=60, items=40, likes=8, seed=0):
    """Users a0, a1... like only items A0, A1...; users b0, b1... only B0, B1..."""
    rng = random.Random(seed)
    rows = [
        f"{group}{user},{group.upper()}{item}\n"
        for group in "ab"
        for user in range(users // 2)
        for item in rng.sample(range(items // 2), likes)
    ]
    return "user_id,item_id\n" + "".join(rows)


def liked_by(user, events):
    return {line.split(",")[1] for line in events.splitlines() if line.startswith(f"{user},")}


def ids(answer):
    return [recomm["id"] for recomm in answer["recomms"]]


class Shop:
    def __init__(self, api, **settings):
        self.api, self.id = api, f"shop-{uuid.uuid4().hex[:8]}"
        registered = api.ok("POST", "/v1/datasets", json={"id": self.id, **settings})
        self.private_token, self.public_token = (
            registered["privateToken"],
            registered["publicToken"],
        )
        self.path = f"/v1/datasets/{self.id}"

    def describe(self):
        return self.api.ok("GET", self.path)

    def counts(self):
        described = self.describe()
        return described["users"], described["items"], described["interactions"]

    def submit_upload(self, content, **query):
        return self.api.ok("POST", f"{self.path}/imports", params=query, content=content)

    def submit(self, kind, body, wait=0):
        return self.api.ok("POST", f"{self.path}/{kind}-jobs", params={"wait": wait}, json=body)

    def upload(self, content, **query):
        return succeeded(self.submit_upload(content, wait=200, **query))

    def train(self, recipe=SMALL_ALS):
        return succeeded(self.submit("training", recipe, wait=200))["modelId"]

    def tune(self, **plan):
        return succeeded(self.submit("tuning", {"strategy": "gp"} | plan, wait=200))

    def job(self, job, wait=0):
        return self.api.ok("GET", f"/v1/jobs/{job['id']}", params={"wait": wait})

    def trials(self, job):
        return self.api.ok("GET", f"/v1/jobs/{job['id']}/trials")

    def call(self, method, path, body=None, **query):
        """One of Recombee's routes."""
        return self.api.ok(method, f"/{self.id}{path}", json=body, params=query or None)

    def refused(self, status, method, path, body=None, **query):
        return self.api.refused(
            status, method, f"/{self.id}{path}", json=body, params=query or None
        )

    def view(self, user, item, **fields):
        event = {"userId": user, "itemId": item, "cascadeCreate": True}
        return self.call("POST", "/detailviews/", event | fields)

    def for_user(self, user, **options):
        return self.call("POST", f"/recomms/users/{quote(user, safe='')}/items/", options)

    def for_item(self, item, **options):
        return self.call("POST", f"/recomms/items/{quote(item, safe='')}/items/", options)


def succeeded(job):
    assert job["status"] == "succeeded", job
    return job["result"]
