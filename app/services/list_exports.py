"""The job that writes a list of recommendations for every user into one file."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from app.errors import ConflictError, NotFoundError
from app.infra.artifacts import Folder
from app.services import jobs, models
from app.services.expiry import EXPORT_HOURS
from app.services.export_files import Escape, Format, encoded
from app.services.exports import user_histories
from app.services.leases import Lease
from app.services.service import Service, Session
from app.services.serving.lineups import items_by_model
from recengine.errors import InvalidInputError
from recengine.options import Options
from recengine.parallel.pool import Cores, Pool

_ROWS_A_PAGE = 200_000
_MOST_USERS_A_PAGE = 5000
_SOURCES = pa.array(["popularity", "model"])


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
    return f"{Folder(dataset, 'exports', job_id)}/lists"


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
        for ids, histories, done in user_histories(session, items, size):
            alive = lineup.alive[: lineup.scored]
            lists = items.model.rank(histories, request.count, exclude_seen, pool, alive)
            rows, places = np.nonzero(lists.items >= 0)
            counts["users"] += len(ids)
            counts["rows"] += len(rows)
            item_ids = lineup.catalogue.ids.ids.take(lineup.keys[lists.items[rows, places]])
            yield pa.table(
                {
                    "user_id": ids.take(rows),
                    "rank": (places + 1).astype(np.int32),
                    "item_id": item_ids.cast(pa.string()),
                    "score": lists.scores[rows, places],
                    "source": _SOURCES.take((places < lists.from_model[rows]).astype(np.int8)),
                }
            )
            lease.report_progress(done)

    with service.artifacts.draft() as draft, closing(Pool(cores)) as pool:
        with service.open(job.dataset) as session, draft.open("wb") as file:
            model_id = _model_for(session, request)
            file.writelines(encoded(pages(session, model_id, pool), request.format, request.escape))
        result = {"modelId": model_id, **counts, "bytes": draft.stat().st_size}
        service.artifacts.publish(draft, _file_name(job.dataset, job.id))
    with lease.writing(changes_data=False) as session:
        lease.succeed(
            session, result | {"format": request.format, "url": f"/v1/jobs/{job.id}/file"}
        )


def file_of(service: Service, job_id: str) -> Path:
    job = jobs.find(service, job_id)
    if job["kind"] != "export":
        raise NotFoundError(f"Only export jobs make a file, and this one's kind is {job['kind']}.")
    if job["status"] != "succeeded":
        raise ConflictError(f"The job has no file, since its status is {job['status']}.")
    with service.open(job["dataset"]) as session:
        path = service.artifacts.find(_file_name(session.key, job_id))
    if path is None:
        raise NotFoundError(
            f"The file was deleted after {EXPORT_HOURS} hours. Export the lists again."
        )
    return path
