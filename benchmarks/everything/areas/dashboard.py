"""Dashboard.

Loading a page in headless Chromium, until its charts and lists are drawn. For one that may grow, it
is the first load. The job has 50 made-up trials, or 500.
"""

import random
import time
from contextlib import closing
from functools import partial

from sqlalchemy import insert

from app.infra import tables
from app.infra.settings import Settings
from app.services import jobs
from app.services.service import Service
from benchmarks.everything.results import CONSTANT, LINEAR
from benchmarks.everything.site import baseline
from recengine.algorithms.registry import ALGORITHMS
from recengine.evaluation.metrics import Metric
from recengine.search.trials import Trial
from tests.service.browsers import chromium, sign_in

TRIALS = 50
PAGES = {
    "Overview": ("", LINEAR),
    "Data": ("/imports", CONSTANT),
    "Catalogue": ("/catalogue", CONSTANT),
    "A search that matches no user": ("/catalogue?of=users&search=nobody", LINEAR),
    "Tune": ("/tune", CONSTANT),
    "Jobs": ("/jobs", CONSTANT),
    "Models": ("/models", CONSTANT),
    "Playground": ("/playground", LINEAR),
}
SMALL_PAGES = ("sources", "exports", "experiments", "automation", "connect", "settings")


def made_up_trial(number, rng):
    params = ALGORITHMS["als"].params().model_dump(mode="json")
    params |= {"factors": rng.randint(8, 512), "iterations": rng.randint(3, 20)}
    params |= {"alpha": 10 ** rng.uniform(-1, 2), "regularization": 10 ** rng.uniform(-3, 0)}
    metrics = {str(metric): rng.random() for metric in Metric("ndcg", 10).with_siblings()}
    outcome = {"status": "succeeded", "score": metrics["ndcg@10"], "metrics": metrics}
    times = {"seconds": 2, "ended_after": 2 * number}
    return Trial(number=number, algorithm="als", params=params, **outcome, **times)


def add_job(settings, dataset, trials):
    """It has no result, so its page works everything out from the trials, as for a running job."""
    service, job, rng = Service(settings), jobs.new_id(), random.Random(0)
    with closing(service.database), service.open(dataset) as session, session.writing(False):
        own = {"dataset": session.key, "status": "cancelled", "created_at": time.time()}
        session.execute(insert(tables.jobs).values(id=job, kind="tuning", request={}, **own))
        rows = [
            {"job": job, "number": number, "dataset": session.key, "status": "succeeded"}
            | {"record": made_up_trial(number, rng).model_dump(mode="json")}
            for number in range(1, trials + 1)
        ]
        session.execute(insert(tables.trials), rows)
    return job


def load(page, *addresses):
    for address in addresses:
        assert page.goto(address).ok, address
        page.evaluate("() => new Promise(requestAnimationFrame)")
        page.wait_for_function("() => !document.querySelector('.waiting')")


def measure(site):
    with chromium() as browser:
        for service in site.services:
            dataset = f"/ui/datasets/{service.shop.id}"
            settings = Settings(**service.deployment.settings)
            job = add_job(settings, service.shop.id, TRIALS * site.scale)
            page = browser.new_page(base_url=str(service.api.base_url))
            sign_in(page, service.deployment.key, "/ui/sign-in?next=/ui/no-page")
            load(page, "/ui/sign-in")
            beside = baseline("The sign-in page", partial(load, page, "/ui/sign-in"))
            time_page = partial(service.http, beside=beside, through="Browser")
            time_page("Datasets", partial(load, page, "/ui"), CONSTANT)
            for name, (address, growth) in PAGES.items():
                time_page(
                    name, partial(load, page, dataset + address), growth, once=growth == LINEAR
                )
            others = partial(load, page, *(f"{dataset}/{name}" for name in SMALL_PAGES))
            time_page("The six other pages together", others, CONSTANT, once=True)
            time_page("A job", partial(load, page, f"/ui/jobs/{job}"), LINEAR, once=True)
            page.close()
