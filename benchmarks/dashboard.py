"""How long each page of the dashboard takes to load in Chromium for the first time.

It needs a stopped service whose dataset is large, such as the one `benchmarks.imports --keep` leaves:

    RECENGINE_DATA_DIR=... python -m benchmarks.dashboard DATASET

The dataset gains a model if it has none, and a job of 500 made-up trials. The pages are loaded in
order and in reverse, each time by a new browser profile from a new API process. The slower load counts.
"""

import argparse
import os
import random
import tempfile
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import insert

from app.infra import tables
from app.infra.settings import Settings
from app.services import jobs
from app.services.service import Service
from recengine.algorithms.registry import ALGORITHMS
from recengine.evaluation.metrics import Metric
from recengine.search.trials import Trial
from tests.service.browsers import chromium, sign_in
from tests.service.deployments import Deployment

TRIALS = 500
PAGES = ("", "/imports", "/sources", "/exports", "/catalogue", "/catalogue?of=users", "/tune")
PAGES += ("/catalogue?of=users&search=nobody",)
PAGES += ("/jobs", "/models", "/playground", "/connect", "/settings")


def made_up_trial(number, rng):
    params = ALGORITHMS["als"].params().model_dump(mode="json")
    params |= {"factors": rng.randint(8, 512), "iterations": rng.randint(3, 20)}
    params |= {"alpha": 10 ** rng.uniform(-1, 2), "regularization": 10 ** rng.uniform(-3, 0)}
    metrics = {str(metric): rng.random() for metric in Metric("ndcg", 10).with_siblings()}
    outcome = {"status": "succeeded", "score": metrics["ndcg@10"], "metrics": metrics}
    times = {"seconds": 2, "ended_after": 2 * number}
    return Trial(number=number, algorithm="als", params=params, **outcome, **times)


def add_job(settings, dataset):
    """It has no result, so its page works everything out from the trials, as for a running job."""
    service, job, rng = Service(settings), jobs.new_id(), random.Random(0)
    with closing(service.database), service.open(dataset) as session, session.writing(False):
        own = {"dataset": session.key, "status": "cancelled", "created_at": time.time()}
        session.execute(insert(tables.jobs).values(id=job, kind="tuning", request={}, **own))
        rows = [
            {"job": job, "number": number, "dataset": session.key, "status": "succeeded"}
            | {"record": made_up_trial(number, rng).model_dump(mode="json")}
            for number in range(1, TRIALS + 1)
        ]
        session.execute(insert(tables.trials), rows)
    return job


def seconds_to_load(page, address):
    """Until the page and its charts are drawn; and until the playground's lists are, too."""
    started = time.perf_counter()
    assert page.goto(address).ok, address
    page.evaluate("() => new Promise(requestAnimationFrame)")
    loaded = time.perf_counter() - started
    page.wait_for_function("() => !document.querySelector('.waiting')")
    return loaded, time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    dataset, settings = parser.parse_args().dataset, Settings.from_environment()
    storage = {"data_dir": settings.data_dir}
    storage |= {"database_url": os.environ.get("RECENGINE_DATABASE_URL", "")}
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        with closing(Deployment(Path(folder), **storage)) as deployment:
            api = deployment.start().api
            described = api.ok("GET", f"/v1/datasets/{dataset}")
            print("{interactions:,} events, {users:,} users, {items:,} items".format(**described))
            if not described["activeModel"]:
                recipe = {"algorithm": "als", "params": {"factors": 32, "iterations": 1}}
                api.ok("POST", f"/v1/datasets/{dataset}/training-jobs?wait=3600", json=recipe)
        addresses = ["/ui", *(f"/ui/datasets/{dataset}{page}" for page in PAGES)]
        addresses.append(f"/ui/jobs/{add_job(settings, dataset)}")
        times = {address: [] for address in addresses}
        for order in (addresses, addresses[::-1]):
            with closing(Deployment(Path(folder), **storage)) as deployment:
                page = browser.new_page(base_url=str(deployment.start().api.base_url))
                sign_in(page, deployment.key, "/ui/sign-in?next=/ui/no-page")
                for address in order:
                    times[address].append(seconds_to_load(page, address))
                page.close()
    for address, both in times.items():
        loaded, with_lists = map(max, zip(*both, strict=True))
        lists = f", with its lists {with_lists:.2f} s" if "playground" in address else ""
        print(
            f"{address.removeprefix(f'/ui/datasets/{dataset}') or 'overview':42}{loaded:.2f} s{lists}"
        )


if __name__ == "__main__":
    main()
