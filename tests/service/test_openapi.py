"""Schemathesis sends every route generated requests, and checks each answer against the document.

For a deep run, which also tries each field's bounds:

    FUZZ_EXAMPLES=100 FUZZ_SEED=1 pytest tests/service/test_openapi.py -s

FUZZ_PATHS, a regular expression, keeps a run to some routes.

The service has no worker, so no generated job runs, and no picture or webhook is fetched or called.
"""

import os
import random
import re
from collections import Counter
from contextlib import closing, suppress

import hypothesis
import pytest
import requests
import schemathesis
from deployments import Deployment
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks
from walks import example_of, filled, furnished_shop, operations_of, pinned

from app.infra.settings import Settings
from app.services.leases import Lease
from app.services.service import Service
from workers.tasks.__main__ import perform

IS_DEEP = "FUZZ_EXAMPLES" in os.environ
EXAMPLES, SEED = int(os.environ.get("FUZZ_EXAMPLES", "3")), int(os.environ.get("FUZZ_SEED", "0"))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
PROPERTIES = ("price", "title", "tags", "added", "stock")

_generated = {}  # by operation; generating costs more than sending, so both databases share it


@pytest.fixture(scope="module")
def idle(postgres, tmp_path_factory, closed_port):
    """The service, and a function that gives the ids of a newly filled dataset."""
    deployment = Deployment(tmp_path_factory.mktemp("idle"), postgres, has_worker=False)
    deployment.environment["RECENGINE_REDIS_URL"] = f"redis://127.0.0.1:{closed_port}"
    deployment.environment["RECENGINE_WEBHOOK_HOSTS"] = "127.0.0.1"
    service = Service(Settings(**deployment.settings | {"redis_url": None}))

    def run_here(job):
        perform(Lease.claim(service, job["id"], "test"))

    def new_dataset():
        shop = furnished_shop(deployment.api, finish=run_here)
        groups = [{"name": "old"}, {"name": "new", "model": shop.ids["model"]}]
        shop.api.ok("POST", f"{shop.path}/experiments", json={"id": "test", "groups": groups})
        shop.api.ok("PUT", f"{shop.path}/webhook", json=pinned({"url": ""}, "", closed_port))
        return shop.ids | {"experiment": "test"}

    with closing(deployment), closing(service.database):
        yield deployment.start(), new_dataset


def cases_of(operation):
    if operation.label not in _generated:
        cases = _generated[operation.label] = []
        for mode in GenerationMode:

            @hypothesis.seed(f"{SEED} {operation.label}")
            @hypothesis.settings(
                max_examples=EXAMPLES,
                database=None,
                deadline=None,
                phases=[hypothesis.Phase.generate],
                suppress_health_check=list(hypothesis.HealthCheck),
            )
            @hypothesis.given(operation.as_strategy(mode))
            def collect(case):
                cases.append(case)

            # Some routes take nothing that could be wrong.
            with suppress(hypothesis.errors.Unsatisfiable, schemathesis.core.control.SkipTest):
                collect()
        if IS_DEEP:
            cases += operation.schema.iter_coverage_cases(
                operation,
                generation_modes=list(GenerationMode),
                generation_config=operation.schema.config.generation,
            )
    return [case.derive() for case in _generated[operation.label]]


def made_likely(case, ids, rng):
    """Generated ids name nothing, and most generated bodies fail at their first field. So most
    requests get real ids, and half of them only a little of what was generated."""
    for name in case.path_parameters:
        if name in ids and rng.random() < (0.95 if name == "dataset" else 0.75):
            case.path_parameters[name] = ids[name]
    if rng.random() < 0.5:
        return

    def some(fields):
        return dict(rng.sample(sorted(fields.items()), min(len(fields), rng.randint(1, 2))))

    real = {name: ids[name] for name in ("userId", "itemId") if name in (case.query or {})}
    case.query = real | some(case.query or {})
    example = example_of(case.operation.definition.raw, ids["model"], ids["otherModel"])
    if example is not None and isinstance(case.body, dict):
        fields = some(case.body)
        if "!cascadeCreate" in example:  # values of properties
            example, fields = {}, {rng.choice(PROPERTIES): value for value in fields.values()}
        case.body = example | fields
    elif case.media_type == "text/csv" and isinstance(case.body, str):
        case.body = f"user_id,item_id\nann,tea\n{case.body}"


def made_harmless(case, port):
    case.body = pinned(case.body, case.path, port)
    if "wait" in (case.query or {}):
        with suppress(TypeError, ValueError):
            case.query["wait"] = min(float(case.query["wait"]), 0.01)
        if isinstance(case.query["wait"], list):
            del case.query["wait"]


def test_generated_requests_get_no_5xx_and_no_answer_outside_the_schema(idle, closed_port):
    deployment, new_dataset = idle
    api, rng = deployment.api, random.Random(SEED)
    schema = schemathesis.openapi.from_dict(api.ok("GET", "/openapi.json"))
    operations = [result.ok() for result in schema.get_all_operations()]
    operations = [o for o in operations if re.search(os.environ.get("FUZZ_PATHS", ""), o.path)]
    faults, statuses, ids = {}, Counter(), new_dataset()
    with requests.Session() as session:
        session.trust_env = False
        # Deleting comes last, and a whole dataset last of all.
        for operation in sorted(operations, key=lambda o: (o.method == "delete", -len(o.path))):
            if operation.path == "/{dataset}/" or (IS_DEEP and operation.method == "delete"):
                ids = new_dataset()
            cases = cases_of(operation)
            assert cases, operation.label
            for case in cases:
                made_likely(case, ids, rng)
                made_harmless(case, closed_port)
                case.headers = {"authorization": f"Bearer {deployment.key}"}
                answer = case.call(str(api.base_url), session, allow_redirects=False, timeout=30)
                statuses[answer.status_code] += 1
                try:
                    case.validate_response(answer, checks=CHECKS)
                except FailureGroup as group:
                    fault = group.exceptions[0]
                    sent = f"{answer.request.url} {answer.request.body!r:.300}"
                    faults.setdefault(
                        (operation.label, fault.title), f"{fault.message:.400} {sent}"
                    )
    print(f"{len(operations)} operations, {statuses.total()} requests: {sorted(statuses.items())}")
    tracebacks = [line for line in deployment.log.read_text().splitlines() if "Traceback" in line]
    assert not faults, "\n".join([*map(str, faults.items()), *(t[-300:] for t in tracebacks[:20])])
    assert not tracebacks
    assert sum(statuses[status] for status in (200, 201, 202)) > statuses.total() / 8


def test_no_id_in_a_path_causes_a_5xx_with_or_without_the_key(idle, closed_port):
    """Generated text seldom holds what a database cannot."""
    deployment, new_dataset = idle
    api, ids = deployment.api, new_dataset()
    for method, path, operation in operations_of(api.ok("GET", "/openapi.json")):
        body = pinned(example_of(operation, ids["model"]), path, closed_port)
        names = re.findall(r"{(\w+)}", path)
        for name in names[1:] or names:
            for odd, key in (("a%00", deployment.key), ("a%00", "wrong"), ("%ff", deployment.key)):
                url, headers = filled(path, ids | {name: odd}), {"authorization": f"Bearer {key}"}
                answer = api.request(method, url, json=body, headers=headers)
                assert answer.status_code < 500, (method, url)
