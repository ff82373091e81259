"""Content models through the service: refusals, new items and images."""

import functools
import http.server
import random
import threading
from pathlib import Path

import pytest
from deployments import eventually
from shops import Shop, ids, two_tastes

WORDS = {
    "A": "tent stove lantern hiking trail boots",
    "B": "violin sonata concert opera piano choir",
}
RECIPES = [
    {"algorithm": "content-knn"},
    {"algorithm": "cdl", "params": {"factors": 4, "iterations": 30}},
]


def catalogue():
    rng = random.Random(0)
    rows = (
        f"{g}{n},{' '.join(rng.sample(WORDS[g].split(), 4))}\n" for g in "AB" for n in range(20)
    )
    return "item_id,title\n" + "".join(rows)


def has_loaded(process, library):
    return library in Path(f"/proc/{process.pid}/maps").read_text()


@pytest.mark.parametrize("kind", ["tuning", "training"])
def test_cdl_without_properties_is_refused(shop, kind):
    shop.upload(two_tastes())
    body = {"algorithms": ["cdl"]} if kind == "tuning" else {"algorithm": "cdl"}
    assert "item properties" in shop.api.refused(400, "POST", f"{shop.path}/{kind}-jobs", json=body)


def test_cdl_with_useless_properties_fails_saying_so(shop):
    shop.submit_upload(two_tastes())
    shop.submit_upload(
        "item_id,shop\n" + "".join(f"{g}{n},ours\n" for g in "AB" for n in range(20)), kind="items"
    )
    assert (
        "no usable properties" in shop.submit("training", {"algorithm": "cdl"}, wait=100)["error"]
    )


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe["algorithm"])
def test_a_new_item_is_recommended_near_its_twin_without_retraining(deployment, shop, recipe):
    shop.upload(two_tastes())
    shop.upload(catalogue(), kind="items")
    shop.train(recipe)
    for group, user, other in (("B", "b0", "a0"), ("A", "a0", "b0")):
        twin = shop.call("GET", f"/items/{group}0")
        shop.call("POST", "/items/new", twin | {"!cascadeCreate": True})
        assert {item[0] for item in ids(shop.for_item("new"))} == {group}
        liked = shop.for_user(user, count=14, returnScores=True)["recomms"]
        assert ("new", "model") in [(recomm["id"], recomm["source"]) for recomm in liked]
        assert "new" not in ids(shop.for_user(other))
    if Path("/proc/self/maps").exists():
        for server in deployment.descendants(" serve "):
            assert has_loaded(server, "numba")
            assert not has_loaded(server, "libtorch")
            assert not has_loaded(server, "sklearn/gaussian")


def test_a_cdl_search_starts_from_an_earlier_als_job(shop):
    shop.upload(two_tastes(users=200))
    shop.upload(catalogue(), kind="items")
    als = shop.tune(
        budget={"trials": 2}, space={"alpha": [7.0, 9.0], "factors": 4, "regularization": 0.02}
    )
    job = shop.submit("tuning", {"algorithms": ["cdl"], "budget": {"trials": 1}}, wait=200)
    [trial] = shop.trials(job)
    assert (trial["algorithm"], trial["params"]["alpha"]) == ("cdl", als["params"]["alpha"])


@pytest.fixture
def pictures(tmp_path):
    """The address of a folder with noisy red pictures for A items, and blue ones for B items."""
    image = pytest.importorskip("PIL.Image")
    rng, folder = random.Random(0), tmp_path / "pictures"
    folder.mkdir()
    for group, colour in (("A", (200, 30, 30)), ("B", (30, 30, 200))):
        for number in range(21):
            shade = tuple(channel + rng.randint(-25, 25) for channel in colour)
            image.new("RGB", (32, 32), shade).save(folder / f"{group}{number}.png")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_images_are_embedded_for_training_and_for_later_items(own_deployment, pictures, tmp_path):
    transformers = pytest.importorskip("transformers")
    transformers.set_seed(0)
    shape = {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]}
    transformers.ResNetModel(transformers.ResNetConfig(**shape)).save_pretrained(
        tmp_path / "network"
    )
    processor = transformers.BitImageProcessorPil(size={"shortest_edge": 16}, crop_size=16)
    processor.save_pretrained(tmp_path / "network")
    deployment = own_deployment(image_model=tmp_path / "network", image_hosts="127.0.0.1").start()
    shop = Shop(deployment.api)
    rows = [f"{g}{n},{pictures}/{g}{n}.png\n" for g in "AB" for n in range(20)]
    shop.upload(f"item_id,photo\nlost,{pictures}/lost.png\n" + "".join(rows), kind="items")
    shop.upload(two_tastes())
    images = shop.submit("training", {"algorithm": "content-knn"}, wait=200)["result"]["images"]
    assert (images["embedded"], images["failed"]) == (40, 1)

    shop.call("POST", "/items/new", {"photo": f"{pictures}/B20.png", "!cascadeCreate": True})
    eventually(lambda: "new" in ids(shop.for_user("b0", count=13)))
    assert {item[0] for item in ids(shop.for_item("new"))} == {"B"}
    [job] = (job for job in shop.api.ok("GET", f"{shop.path}/jobs") if job["kind"] == "embedding")
    assert shop.job(job, wait=100)["result"]["images"][0]["embedded"] == 1
