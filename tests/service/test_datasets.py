import pytest
from deployments import eventually
from shops import Shop, two_tastes


def test_a_new_dataset_is_empty_and_has_two_tokens(shop):
    described = shop.describe()
    assert (shop.counts(), described["activeModel"]) == ((0, 0, 0), None)
    assert shop.private_token != shop.public_token
    assert "privateToken" not in described
    assert shop.id in [dataset["id"] for dataset in shop.api.ok("GET", "/v1/datasets")]


@pytest.mark.parametrize(
    "name", ["v1", "docs", "UI", "health", "metrics", "", "a/b", "..", "a b", 7]
)
def test_an_id_that_could_not_be_routed_is_refused(api, name):
    assert "id" in api.refused(400, "POST", "/v1/datasets", json={"id": name})


def test_an_id_is_registered_once(shop):
    assert shop.id in shop.api.refused(409, "POST", "/v1/datasets", json={"id": shop.id})


def test_json_is_read_whatever_its_content_type(shop):
    form = {"content-type": "application/x-www-form-urlencoded"}
    changed = shop.api.ok("PATCH", shop.path, content='{"excludeSeen": false}', headers=form)
    assert changed["excludeSeen"] is False


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('{"excludeSeen": ', "line 1"),
        ("[]", "object"),
        ('{"exludeSeen": true}', "exludeSeen"),
        ('{"kindWeights": {"purchase": -1}}', "kindWeights.purchase"),
        ('{"ratingScale": [5, 1]}', "ratingScale"),
        ('{"ratingThreshold": NaN}', "ratingThreshold"),
        ("[" * 100_000, "nested"),
    ],
    ids=range(7),
)
def test_a_bad_body_is_refused_by_name(shop, body, named):
    assert named in shop.api.refused(400, "PATCH", shop.path, content=body)


def test_a_huge_body_is_refused(shop):
    assert "limit" in shop.api.refused(413, "PATCH", shop.path, content=b" " * (5 << 20))


def test_an_unknown_query_name_is_not_ignored(shop):
    assert "wait" in shop.api.refused(400, "POST", f"{shop.path}/tuning-jobs?wiat=5")


def test_a_change_leaves_the_other_settings_alone(shop):
    shop.api.ok("PATCH", shop.path, json={"kindWeights": {"purchase": 9}, "excludeSeen": False})
    changed = shop.api.ok("PATCH", shop.path, json={"kindWeights": {"bookmark": 5}})
    weights = changed["kindWeights"]
    assert (weights["purchase"], weights["bookmark"], changed["excludeSeen"]) == (9, 5, False)


@pytest.mark.parametrize(
    "path",
    ["/v1/datasets/none", "/v1/datasets/%00", "/v1/jobs/none", "/v1/none", "/none/items/list/"],
)
def test_what_does_not_exist_is_a_404(api, path):
    assert api.refused(404, "GET", path)


def test_a_deleted_dataset_leaves_nothing_and_frees_its_id(deployment, api):
    artifacts = deployment.folder / "data/artifacts"
    shop = Shop(api)
    shop.upload(two_tastes())
    [stored] = artifacts.glob(f"datasets/*/models/{shop.train()}")
    api.ok("DELETE", shop.path)
    api.refused(404, "GET", shop.path)
    api.ok("POST", "/v1/datasets", json={"id": shop.id})
    assert shop.counts() == (0, 0, 0)
    assert api.ok("GET", f"{shop.path}/models") == []
    eventually(lambda: not stored.parents[1].exists())
