"""The job that writes a list of recommendations for every user into one file.

The file has keys, whose ids are looked up at each download. So it never shows what was deleted since.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from app.errors import ConflictError, NotFoundError
from app.infra.artifacts import Folder
from app.services import jobs, models
from app.services.catalogue import Catalogue
from app.services.entities import ITEMS, USERS
from app.services.expiry import EXPORT_HOURS
from app.services.export_files import Escape, Format
from app.services.exports import Tables, ids_of, user_histories
from app.services.leases import Lease
from app.services.service import Service, Session
from app.services.serving.lineups import items_by_model
from recengine.errors import InvalidInputError
from recengine.options import Options
from recengine.parallel.pool import Cores, Pool

_ROWS_A_PAGE = 200_000
_MOST_USERS_A_PAGE = 5000
_SOURCES = pa.array(["popularity", "model"])
_STORED = pa.schema(
    {
        "user_key": pa.int32(),
        "rank": pa.int32(),
        "item_key": pa.int32(),
        "score": pa.float32(),
        "is_from_model": pa.bool_(),
    }
)


class ListsRequest(Options):
    count: Annotated[int, Field(ge=1, le=1000)] = 10
    model: str | None = None
    """By default, the one that is active when the job starts."""
    exclude_seen: bool | None = None
    """By default, the dataset's setting."""
    format: Format = "csv"
    escape: Escape = "formulas"
    """Which text of a CSV file gets an apostrophe, so that a spreadsheet leaves it alone."""


def submit(session: Session, request: ListsRequest) -> str:
    _model_for(session, request)
    return jobs.add(session, "export", request.model_dump())


def _model_for(session: Session, request: ListsRequest) -> str:
    model_id = session.config.active_model if request.model is None else request.model
    if model_id is None:
        raise InvalidInputError("The dataset has no model to make lists with. Tune or train one.")
    models.find(session, model_id)
    return model_id


def _file_name(dataset: int, job_id: str) -> str:
    return f"{Folder(dataset, 'exports', job_id)}/lists.arrows"


def write_lists(lease: Lease, cores: Cores) -> None:
    service, job = lease.service, lease.job
    request, counts = ListsRequest.parse(job.request), {"users": 0, "rows": 0}

    def pages(session: Session, model_id: str, pool: Pool) -> Iterator[pa.Table]:
        items = items_by_model(session, model_id)
        assert items.model
        lineup, exclude_seen = items.lineup, request.exclude_seen
        if exclude_seen is None:
            exclude_seen = session.config.settings.exclude_seen
        size = min(_MOST_USERS_A_PAGE, _ROWS_A_PAGE // request.count)
        for keys, _, histories, done in user_histories(session, items, size):
            alive = lineup.alive[: lineup.scored]
            lists = items.model.rank(histories, request.count, exclude_seen, pool, alive)
            rows, places = np.nonzero(lists.items >= 0)
            counts["users"] += len(keys)
            counts["rows"] += len(rows)
            columns = (
                keys[rows],
                places + 1,
                lineup.keys[lists.items[rows, places]],
                lists.scores[rows, places],
                places < lists.from_model[rows],
            )
            yield pa.table(list(columns), schema=_STORED)
            lease.report_progress(done)

    packing = pa.ipc.IpcWriteOptions(compression="zstd")
    with service.artifacts.draft() as draft, closing(Pool(cores)) as pool:
        with (
            service.open(job.dataset) as session,
            pa.ipc.new_stream(str(draft), _STORED, options=packing) as writer,
        ):
            model_id = _model_for(session, request)
            for page in pages(session, model_id, pool):
                writer.write_table(page)
        service.artifacts.publish(draft, _file_name(job.dataset, job.id))
    result = {"modelId": model_id, **counts, "format": request.format}
    with lease.writing(changes_data=False) as session:
        lease.succeed(session, result | {"url": f"/v1/jobs/{job.id}/file"})


def find(service: Service, job_id: str) -> tuple[str, ListsRequest]:
    """The dataset and the request of a job that has made lists."""
    job = jobs.find(service, job_id)
    if job["kind"] != "export":
        raise NotFoundError(f"Only export jobs make a file, and this one's kind is {job['kind']}.")
    if job["status"] != "succeeded":
        raise ConflictError(f"The job has no file, since its status is {job['status']}.")
    return job["dataset"], ListsRequest.parse(job["request"])


def lists_of(service: Service, dataset: str, job_id: str) -> Tables:
    with service.open(dataset) as session:
        path = service.artifacts.find(_file_name(session.key, job_id))
        if path is None:
            raise NotFoundError(
                f"The file was deleted after {EXPORT_HOURS} hours. Export the lists again."
            )
        items = Catalogue.load(session, ITEMS, with_properties=False)
        item_ids = pc.if_else(items.alive, items.ids.ids.cast(pa.string()), None)
        with path.open("rb") as file:
            # A stream of no rows gives no batch, and the download still needs its header.
            for page in chain([pa.RecordBatch.from_pylist([], _STORED)], pa.ipc.open_stream(file)):
                yield pa.table(
                    {
                        "user_id": ids_of(session, USERS, page["user_key"].to_numpy()),
                        "rank": page["rank"],
                        "item_id": item_ids.take(page["item_key"]),
                        "score": page["score"],
                        "source": _SOURCES.take(page["is_from_model"].cast(pa.int8())),
                    }
                ).drop_null()
