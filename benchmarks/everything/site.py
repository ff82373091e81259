"""What an area measures on: one size of shop, and a service on each database that holds it."""

import itertools
from contextlib import closing
from functools import cached_property, partial
from typing import NamedTuple

from benchmarks.everything.generated import GeneratedShop
from benchmarks.everything.meter import measure, own_process, run_command
from benchmarks.everything.results import Row
from tests.service.deployments import COMMAND, Deployment
from tests.service.shops import Shop, two_tastes

ALS = {"algorithm": "als", "params": {"factors": 64, "iterations": 8}}


class Baseline(NamedTuple):
    name: str
    seconds: float


def baseline(name, call, once=False):
    return Baseline(name, measure(call, once=once)[0])


def in_turn(values):
    """A function that gives the next of them, so that no row measures one remembered answer."""
    return partial(next, itertools.cycle(values))


class Site:
    def __init__(self, scale, events, seed, folder, postgres, stack, record):
        """`postgres` gives the server. `stack` closes what is started. `record` takes each row."""
        self.scale, self.events, self.seed, self.folder = scale, scale * events, seed, folder
        self.postgres, self.stack, self._record = postgres, stack, record
        folder.mkdir()

    @cached_property
    def generated(self):
        return GeneratedShop(self.events, self.seed, self.folder)

    @cached_property
    def sqlite(self):
        return Service(self, "SQLite", None)

    @cached_property
    def services(self):
        return [self.sqlite, Service(self, "PostgreSQL", self.postgres())]

    def python(self, feature, call, growth, beside, once=False):
        return self.record(feature, "Python", measure(call, [own_process()], once), growth, beside)

    def record(self, feature, through, measured, growth, beside, database=""):
        """The row is returned as a baseline for others."""
        seconds, memory = measured
        figures = seconds, growth, memory.peak, memory.added
        self._record(Row(feature, through, database, self.scale, *figures, *beside))
        return Baseline(f"Through {through}", seconds)


class Service:
    """A running deployment. Its `shop` has the site's catalogues and events, and an `als` model."""

    def __init__(self, site, database, postgres):
        self.site, self.database, folder = site, database, site.folder / database
        folder.mkdir()
        self.deployment = site.stack.enter_context(closing(Deployment(folder, postgres))).start()
        self.api = self.deployment.api
        warming = Shop(self.api)
        warming.upload(two_tastes())
        warming.train()
        warming.for_user("a0")

    @cached_property
    def shop(self):
        shop, generated = Shop(self.api), self.site.generated
        for part in ("items", "users"):
            shop.upload(generated.csv(part).read_bytes(), kind=part)
        shop.upload(generated.csv("events").read_bytes())
        shop.train(ALS)
        return shop

    @cached_property
    def empty_route(self):
        return baseline("`/health`", partial(self.api.get, "/health"))

    def measure(self, call, once=False):
        return measure(call, [process.pid for process in self.deployment.descendants("")], once)

    def http(self, feature, call, growth, beside=None, once=False, through="HTTP"):
        measured, beside = self.measure(call, once), beside or self.empty_route
        return self.site.record(feature, through, measured, growth, beside, self.database)

    def run(self, *words, **settings):
        settings |= {"RECENGINE_URL": str(self.api.base_url)}
        return run_command(COMMAND, *words, env=self.deployment.environment | settings)

    def command(self, feature, words, growth, beside, once=False):
        return self.http(feature, partial(self.run, *words), growth, beside, once, "Command")

    def download(self, path, **query):
        with self.api.stream("GET", path, params=query) as response:
            assert response.is_success, response.read()
            assert sum(map(len, response.iter_raw()))
