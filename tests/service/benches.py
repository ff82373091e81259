"""A dataset whose jobs run in the test's own process, so that they can be stopped at any step."""

import uuid

import pyarrow as pa
from sqlalchemy import func, select

from app.infra import tables
from app.infra.schema import migrate
from app.infra.settings import Settings
from app.services import datasets, entities, exports, interactions, jobs, undoing, uploads
from app.services.config import DatasetSettings
from app.services.entities import SIDES
from app.services.interactions import Event
from app.services.leases import Lease
from app.services.service import Service
from recengine.data.feedback import Kind
from workers.tasks.importing import import_rows


def open_service(folder, postgres, migrated=True):
    url = postgres.new_database() if postgres else None
    service = Service(
        Settings(data_dir=folder, database_url=url, redis_url=None, artifact_url=None)
    )
    if migrated:
        migrate(service.database)
    return service


def purchases(*rows):
    """Each is a user, an item and a quantity. All happen at the same time."""
    lines = (f"{user},{item},{quantity},100\n" for user, item, quantity in rows)
    return "user,item,quantity,timestamp\n" + "".join(lines)


class Bench:
    def __init__(self, service, dataset=None):
        self.service, self.id = service, dataset or uuid.uuid4().hex
        if dataset is None:
            datasets.register(service, self.id, DatasetSettings())

    def do(self, use_case, *arguments, **options):
        with self.service.open(self.id) as session:
            return use_case(session, *arguments, **options)

    def run(self, job_id, before_step=lambda: None):
        """Gives the result. `before_step` is called before most transactions, outside them."""
        lease = Lease.claim(self.service, job_id, "test")
        writing = lease.writing

        def stepping(*arguments, **options):
            before_step()
            return writing(*arguments, **options)

        lease.writing, lease.report_progress = stepping, lambda share: before_step()
        try:
            (undoing.undo if lease.job.kind == "undo" else import_rows)(lease)
        except Exception as error:
            lease.writing = writing
            lease.release(crashed=False) if isinstance(error, KilledError) else lease.fail("failed")
            raise
        return jobs.find(self.service, job_id)["result"] | {"id": job_id}

    def submit(self, content, kind="interactions", **options):
        with self.service.artifacts.draft() as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            request = uploads.ImportRequest(kind=kind, options=options)
            return self.do(uploads.submit_import, request, draft)

    def upload(self, content, kind="interactions", **options):
        return self.run(self.submit(content, kind, **options))

    def undo(self, imported):
        return self.run(self.do(undoing.submit_undo, imported["id"]))

    def buy(self, user, item, amount=1):
        self.do(interactions.add, Event(Kind.PURCHASE, user, item, 100, amount), cascade=True)

    def merge(self, target, source):
        self.do(interactions.merge_users, target, source, cascade=True)

    def delete(self, plural, id_):
        with self.service.open(self.id) as session, session.writing():
            entities.remove(session, SIDES[plural], [entities.require(session, SIDES[plural], id_)])

    def rows(self, part):
        return pa.concat_tables(exports.dataset_rows(self.service, self.id, part)).to_pylist()

    def amounts(self):
        return {(row["user_id"], row["item_id"]): row["value"] for row in self.rows("interactions")}

    def catalogue(self, plural="items"):
        return {
            row.pop(f"{plural[:-1]}_id"): {name: v for name, v in row.items() if v is not None}
            for row in self.rows(plural)
        }

    def stored(self, table):
        """How many rows the table has for this dataset, visible or not."""
        counting = select(func.count()).select_from(tables.metadata.tables[table])
        return self.do(lambda s: s.execute(counting.filter_by(dataset=s.key)).scalar())


class KilledError(Exception):
    pass


def at_step(number, action):
    steps = iter(range(10**6))
    return lambda: action() if next(steps) == number else None


def kill():
    raise KilledError
