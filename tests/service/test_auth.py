import httpx
import pytest


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture(scope="session")
def operations(api):
    paths = api.ok("GET", "/openapi.json")["paths"]
    return [(method, path, paths[path][method]) for path in paths for method in paths[path]]


def test_a_stranger_cannot_tell_which_datasets_exist(api, shop):
    for path in ("/v1/datasets/{}", "/{}/items/list/"):
        real, unreal = (
            api.get(path.format(name), headers=bearer("x")) for name in (shop.id, "none")
        )
        assert (real.status_code, real.text) == (unreal.status_code, unreal.text)


def test_a_private_token_works_on_its_own_dataset_and_jobs(api, shop):
    own = bearer(shop.private_token)
    job = api.ok("POST", f"{shop.path}/imports", content="user,item\nann,tea\n", headers=own)
    assert api.ok("GET", f"/v1/jobs/{job['id']}?wait=100", headers=own)["status"] == "succeeded"
    assert api.ok("GET", f"/{shop.id}/items/list/", headers=own) == ["tea"]


def test_a_rotated_token_stops_working_on_every_process(api, other_api, shop):
    other_api.ok("GET", shop.path, headers=bearer(shop.private_token))
    tokens = api.ok("POST", f"{shop.path}/tokens/rotate", json={"tokens": ["private"]})
    other_api.refused(401, "GET", shop.path, headers=bearer(shop.private_token))
    other_api.ok("GET", shop.path, headers=bearer(tokens["privateToken"]))
    assert tokens["publicToken"] == shop.public_token


@pytest.mark.parametrize("path", ["/health", "/ready", "/docs", "/openapi.json"])
def test_health_and_docs_are_open(api, path):
    assert httpx.get(api.base_url.join(path), trust_env=False).status_code == 200


def test_keys_and_tokens_never_reach_the_log(deployment, shop):
    shop.api.get(f"/{shop.id}/items/list/?hmac_timestamp=1&hmac_sign={shop.public_token}")
    shop.api.get(shop.path, headers=bearer(shop.private_token))
    shop.submit_upload("broken", wait=100)
    log = deployment.log.read_text()
    assert "Job" in log
    assert not [s for s in (deployment.key, shop.private_token, shop.public_token) if s in log]


def test_every_route_has_examples(operations):
    assert len(operations) > 60
    for method, path, operation in operations:
        [answer] = (r for status, r in operation["responses"].items() if status.startswith("2"))
        assert any("example" in form for form in answer["content"].values()), (method, path)
        assert "422" not in operation["responses"]
        if "requestBody" in operation:
            assert "example" in str(operation["requestBody"]), (method, path)
