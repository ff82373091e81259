"""A fixed set of trials on two one-core RQ workers, and on one. Needs two cores and taskset.

The API, PostgreSQL and Redis run on the same two cores, so they cost the two workers more than the one.
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.matrices import NAMES, load_matrix
from tests.service.deployments import Deployment, Postgres, free_port
from tests.service.shops import Shop, succeeded

PLAN = {"algorithms": ["als"], "strategy": "random", "seed": 0, "promote": "never"}
WARM_UP = {"budget": {"trials": 6}, "space": {"factors": 16}}


def timed_job(shop, plan):
    """Seconds from the first trial's start to the last one's end, the job's, and the trials."""
    job = shop.submit("tuning", PLAN | plan, wait=290)
    succeeded(job)
    trials = shop.trials(job)
    began = min(trial["endedAfter"] - trial["seconds"] for trial in trials)
    return max(trial["endedAfter"] for trial in trials) - began, job["secondsSpent"], trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--matrix", choices=NAMES, default="ml-1m")
    parser.add_argument("--trials", type=int, default=48)
    options = parser.parse_args()
    users, items = load_matrix(options.matrix, options.folder).nonzero()
    plan = {"budget": {"trials": options.trials}}

    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Postgres()) as postgres,
        closing(Deployment(Path(folder), postgres)) as deployment,
    ):
        _, second = (deployment.start_worker(core) for core in (0, 1))
        shop = Shop(deployment.start_api(free_port()))
        shop.upload("user,item\n" + "".join(map("{},{}\n".format, users.tolist(), items.tolist())))
        timed_job(shop, WARM_UP)
        *two, spread = timed_job(shop, plan)
        second.terminate()
        second.wait()
        *one, alone = timed_job(shop, plan)

    for own, other in zip(alone, spread, strict=True):
        assert (own["params"], own["metrics"]) == (other["params"], other["metrics"])
    print(f"{'':24}{'one worker':>12}{'two':>10}{'speed-up':>10}")
    for name, slow, quick in zip((f"{len(alone)} trials", "the whole job"), one, two, strict=True):
        print(f"{name:24}{slow:10.1f} s{quick:8.1f} s{slow / quick:10.2f}")
    training = [sum(trial["seconds"] for trial in trials) for trials in (alone, spread)]
    print(f"{'sum of trials':24}{training[0]:10.1f} s{training[1]:8.1f} s")


if __name__ == "__main__":
    main()
