"""Start-up.

Kernels are already compiled. Only the last two rows have data, so the others are the same at both
sizes.
"""

import sys
from contextlib import closing
from functools import partial

from benchmarks.everything import meter
from benchmarks.everything.meter import Memory, peak_megabytes, run_command
from benchmarks.everything.results import CONSTANT, LINEAR
from benchmarks.everything.site import baseline
from tests.service.deployments import COMMAND, Deployment, clean_environment, free_port

LIBRARIES = "import numba, pyarrow.compute, pydantic, scipy.sparse"
SERVER_LIBRARIES = f"{LIBRARIES}, fastapi, sqlalchemy, uvicorn"


def python(code):
    return partial(run_command, sys.executable, "-c", code, env=clean_environment())


def measure(site):
    importing = python("import recengine")
    beside = baseline("Importing its libraries", python(LIBRARIES))
    site.record("`import recengine`", "Python", meter.measure(importing), CONSTANT, beside)
    beside = baseline("Python alone", python(""))
    for words in (["--help"], ["tune", "--help"], ["serve", "--help"]):
        measured = meter.measure(partial(run_command, COMMAND, *words, env=clean_environment()))
        site.record(f"`recengine {' '.join(words)}`", "Command", measured, CONSTANT, beside)

    beside = baseline("Importing its libraries", python(SERVER_LIBRARIES))
    (site.folder / "new").mkdir()
    with closing(Deployment(site.folder / "new")) as new:
        measured = meter.measure(lambda: memory_of(new.start().processes[-1]), once=True)
    site.record(
        "`serve` until ready, the first time", "Command", measured, CONSTANT, beside, "SQLite"
    )
    for service in site.services:
        another_process(service, beside)


def memory_of(process):
    return Memory(*[peak_megabytes(process.pid)] * 2)


def another_process(service, beside):
    deployment, shop, started = service.deployment, service.shop, []

    def serve():
        started.append(deployment.start_api(free_port()))
        return memory_of(deployment.processes[-1])

    service.http("`serve` until ready", serve, CONSTANT, beside, once=True, through="Command")
    path = f"/{shop.id}/recomms/users/{service.site.generated.user_ids[0]}/items/"
    service.http("Its first list", partial(started[0].ok, "GET", path), LINEAR, once=True)
    process = deployment.processes.pop()
    process.terminate()
    process.wait()
