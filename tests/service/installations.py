"""A service in the test's own process, with something in it of every kind."""

from benches import Bench
from shops import SMALL_ALS, two_tastes
from sqlalchemy import select

from app.infra import tables
from app.services import expiry, jobs
from app.services.leases import Lease
from app.services.serving import recommendations
from app.services.serving.impressions import ImpressionLog
from app.services.serving.options import Question, RecommendOptions
from app.services.serving.selection import Caller
from workers.tasks.__main__ import perform


class Installed(Bench):
    def finish(self, job_id):
        perform(Lease.claim(self.service, job_id, "test"))
        expiry.delete_unneeded_files(self.service)
        job = jobs.find(self.service, job_id)
        assert job["status"] == "succeeded", job["error"]
        return job["result"]

    def work(self, kind, request):
        return self.finish(self.do(jobs.add, kind, request))

    def train(self, recipe=SMALL_ALS, promote="always"):
        return self.work("training", recipe | {"promote": promote})["modelId"]

    def answer(self, user, **options):
        log = ImpressionLog(self.service)
        question = Question("items-to-user", user, RecommendOptions(count=5, **options))
        answer = self.do(recommendations.recommend, Caller(log), question)
        self.do(log.flush)
        return answer

    def ask(self, user="a0", **options):
        """The model that answered, and its list."""
        answer = self.answer(user, **options)
        return answer["modelId"], [recomm["id"] for recomm in answer["recomms"]]


def stocked(service):
    shop = Installed(service)
    shop.upload(two_tastes())
    return shop


def everything_in(service):
    """Each table's rows, and each file's bytes."""
    with service.database.connect() as connection:
        rows = {
            name: sorted(map(repr, connection.execute(select(table))))
            for name, table in tables.metadata.tables.items()
            if not table.info.get("is_transient")
        }
    store = service.artifacts
    return rows | {f.name: store.fetch(f.name).read_bytes() for f in store.files("datasets")}
