"""Times every feature through every interface, at a usual size and at ten times that.

Rows are appended to RESULTS as they are measured. Areas that it already has are not run again,
unless --only names them. Tables go to standard output. The exit code is 1 if an area failed, or a row
grew faster than it may.
"""

import argparse
import signal
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack, closing
from functools import cache
from importlib import import_module
from pathlib import Path

from benchmarks.everything.results import Results, duration, table
from benchmarks.everything.site import Site
from tests.service.deployments import Postgres

# Those that change the services' data come last.
AREAS = ("startup", "reading", "strategies", "filters", "evaluation", "recommendations", "exports")
AREAS += ("dashboard", "backup", "models", "tuning", "writes", "imports")
SCALES = (1, 10)


def module_of(area):
    return import_module(f"benchmarks.everything.areas.{area}")


def say(text):
    print(text, file=sys.stderr, flush=True)


def run(areas, arguments, results):
    """Gives the areas that failed."""

    def record(row):
        results.write(area, row=row._asdict())
        name = f"{row.feature}; {row.through} {row.database}"
        say(f"{area:16}{row.scale:3}x  {name:80}{duration(row.seconds):>9}")

    failed = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = cache(lambda: stack.enter_context(closing(Postgres())))
        shop = arguments.events, arguments.seed
        sites = [Site(n, *shop, folder / f"{n}x", postgres, stack, record) for n in SCALES]
        for area in areas:
            results.write(area, begun=time.time())
            try:
                for site in sites:
                    module_of(area).measure(site)
            except Exception:
                traceback.print_exc()
                failed.append(area)
            else:
                results.write(area, ended=time.time())
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=Path("timings.jsonl"))
    parser.add_argument("--only", nargs="+", choices=AREAS, metavar="AREA", help=", ".join(AREAS))
    parser.add_argument("--events", type=int, default=100_000, help="of the usual size")
    parser.add_argument("--seed", type=int, default=0, help="of the generated shop")
    arguments = parser.parse_args()
    if arguments.events < 10_000:
        parser.error("--events must be at least 10000, for a shop of 100 items")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    results = Results(arguments.results, arguments.events, arguments.seed)
    wanted = [area for area in AREAS if area in (arguments.only or AREAS)]
    due = [area for area in wanted if arguments.only or area not in results.finished]
    faults = {area: ["failed"] for area in run(due, arguments, results)}
    for area in [area for area in wanted if area not in faults]:
        title, _, method = module_of(area).__doc__.partition("\n\n")
        pairs = results.pairs(area)
        print(f"\n### {title.removesuffix('.')}\n\n{method}\n{table(pairs)}")
        faults[area] = [
            f"{pair.large.feature}; {pair.large.through} {pair.large.database}: "
            f"grew {pair.growth:.1f} times, and may {pair.large.allowed_growth}"
            for pair in pairs
            if pair.is_too_steep
        ]
    lines = [f"{area}: {fault}" for area, own in faults.items() for fault in own]
    sys.exit("\n".join(lines) or 0)


if __name__ == "__main__":
    main()
