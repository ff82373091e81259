"""Tuning.

Eight random trials of `als`, one at a time, scored on 1,000 lists. The baseline is those trials'
own time, so the rest is reading, splitting, the test and the last training. `auto` is given five
seconds, which are its baseline.
"""

import json
from functools import partial

import recengine
from benchmarks.everything.meter import measure as measure_call
from benchmarks.everything.meter import own_process
from benchmarks.everything.results import LINEAR
from benchmarks.everything.site import Baseline
from tests.service.shops import succeeded

TRIALS, SECONDS = 8, 5
RANDOM, AUTO = "Eight trials", "`auto`"
BUDGET = Baseline("Its budget", SECONDS)
PLAN = {"strategy": "random", "seed": 0, "space": {"factors": 32}}
PLAN |= {"parallelTrials": 1, "split": {"maxLists": 1000}}


def measure(site):
    data, studies = site.generated.data, []
    recengine.train(data, "als", factors=32, iterations=1)
    tune = partial(recengine.tune, data, trials=TRIALS, **PLAN)
    measured = measure_call(lambda: studies.append(tune()), [own_process()], once=True)
    trials = Baseline("Its trials", sum(trial.seconds for trial in studies[0].trials))
    site.record(RANDOM, "Python", measured, LINEAR, trials)
    site.python(AUTO, partial(recengine.tune, data, seconds=SECONDS), LINEAR, BUDGET, once=True)
    job, _ = map(by_job, site.services)
    service, shop = site.sqlite, site.sqlite.shop
    words = ["tune", "--dataset", shop.id, "--trials", TRIALS, "--promote", "never"]
    words += ["--plan", plan_file(site.folder)]
    service.command(RANDOM, words, LINEAR, job, once=True)
    auto = partial(run_job, shop, {"budget": {"seconds": SECONDS}})
    service.http(AUTO, auto, LINEAR, BUDGET, once=True)


def run_job(shop, plan):
    job = shop.submit("tuning", plan | {"promote": "never"}, wait=290)
    succeeded(job)
    return job


def by_job(service):
    shop, plan, jobs = service.shop, PLAN | {"budget": {"trials": TRIALS}}, []
    measured = service.measure(lambda: jobs.append(run_job(shop, plan)), once=True)
    trials = Baseline("Its trials", sum(trial["seconds"] for trial in shop.trials(jobs[0])))
    return service.site.record(RANDOM, "HTTP", measured, LINEAR, trials, service.database)


def plan_file(folder):
    path = folder / "plan.json"
    path.write_text(json.dumps(PLAN))
    return path
