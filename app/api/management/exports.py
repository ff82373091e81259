"""Downloading data, vectors, trials and everyone's lists."""

import math
import threading
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any, Literal

import anyio
from fastapi import Path, Query, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import Message, Receive, Scope, Send

from app.api.management.following import Job, Wait, awaited, example_job, in_session
from app.api.management.routing import CurrentService, DatasetId, answers, body_like, guarded_router
from app.errors import TooManyError
from app.services import exports, list_exports
from app.services.export_files import MEDIA_TYPES, Escape, Format, encoded
from app.services.list_exports import ListsRequest
from app.services.uploads import ImportKind

router = guarded_router("exports")

# Each download holds a connection to the database, for as long as its caller takes.
_MOST_DOWNLOADS = 8
_STALLED_SECONDS = 300
_downloads = threading.BoundedSemaphore(_MOST_DOWNLOADS)

_Format = Annotated[Format, Query(alias="format")]
_Escape = Annotated[
    Escape,
    Query(
        description="Which text of a CSV file gets an apostrophe, so a spreadsheet leaves it alone."
    ),
]
_Id = Annotated[str, Path(examples=["0b6c1e..."])]


def _file_like(example: str) -> dict[str, Any]:
    content = {"text/csv": {"example": example}, MEDIA_TYPES["parquet"]: {}}
    return {"response_class": Response, "responses": {200: {"content": content}}}


def _counted(tables: exports.Tables) -> exports.Tables:
    if not _downloads.acquire(blocking=False):
        raise TooManyError(
            f"{_MOST_DOWNLOADS} downloads are running. Try again when one has ended."
        )
    try:
        yield from tables
    finally:
        _downloads.release()


class _Download(StreamingResponse):
    """Make it on a thread."""

    def __init__(
        self, tables: exports.Tables, stem: str, file_format: Format, escape: Escape
    ) -> None:
        self._tables = _counted(tables)
        pieces = encoded(self._tables, file_format, escape)
        # The first piece is made now, while a fault can still have its own status.
        started: Iterator[bytes] = chain([next(pieces)], pieces)
        saving = {"content-disposition": f'attachment; filename="{stem}.{file_format}"'}
        super().__init__(started, headers=saving, media_type=MEDIA_TYPES[file_format])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            patience.deadline = anyio.current_time() + _STALLED_SECONDS
            await send(message)
            patience.deadline = math.inf

        try:
            with anyio.CancelScope() as patience:
                await super().__call__(scope, receive, send_in_time)
        finally:  # a caller who hangs up must not leave a transaction open
            with anyio.CancelScope(shield=True):
                await run_in_threadpool(self._tables.close)


@router.get(
    "/datasets/{dataset}/exports/{part}",
    **_file_like(
        "user_id,item_id,type,value,timestamp,session_id,details\nann,tea,purchase,2.0,,,\n"
    ),
)
def export_rows(
    service: CurrentService,
    dataset: DatasetId,
    part: ImportKind,
    file_format: _Format = "csv",
    escape: _Escape = "formulas",
) -> Response:
    """The interactions, items or users, in a file that imports again as the same data."""
    tables = exports.dataset_rows(service, dataset, part)
    return _Download(tables, f"{dataset}-{part}", file_format, escape)


@router.get(
    "/datasets/{dataset}/models/{model}/vectors",
    **_file_like('item_id,vector,bias\ntea,"[0.5,-1]",0.0\n'),
)
def export_vectors(
    service: CurrentService,
    dataset: DatasetId,
    model: _Id,
    of: Literal["items", "users"] = "items",
    file_format: _Format = "csv",
    escape: _Escape = "formulas",
) -> Response:
    """The model's item vectors, or each user's as solved from their current events."""
    tables = exports.vectors(service, dataset, model, of)
    return _Download(tables, f"{dataset}-{of}-vectors", file_format, escape)


@router.get(
    "/jobs/{job}/trials/export",
    **_file_like(
        "number,algorithm,status,params.factors,metrics.ndcg@10\n0,als,succeeded,64,0.21\n"
    ),
)
def export_trials(
    service: CurrentService, job: _Id, file_format: _Format = "csv", escape: _Escape = "formulas"
) -> Response:
    """The trials so far, with a column for each parameter and metric."""
    return _Download(exports.trials(service, job), f"{job}-trials", file_format, escape)


@router.post(
    "/datasets/{dataset}/export-jobs",
    status_code=202,
    response_model=Job,
    responses=answers(
        example_job("export", {"count": 10}, {"rows": 3000, "url": "/v1/jobs/0b6c1e.../file"}), 202
    ),
)
async def export_lists(
    service: CurrentService,
    dataset: DatasetId,
    request: Annotated[ListsRequest, body_like({"count": 10, "format": "csv"})],
    wait: Wait = 0,
) -> Any:
    """Write every user's recommendations into a file."""
    job = await in_session(service, dataset, lambda session: list_exports.submit(session, request))
    return await awaited(service, job, wait)


@router.get(
    "/jobs/{job}/file", **_file_like("user_id,rank,item_id,score,source\nann,1,tea,0.9,model\n")
)
def get_file(service: CurrentService, job: _Id) -> Response:
    """What an export job wrote. It is kept for 24 hours."""
    dataset, asked = list_exports.find(service, job)
    tables = list_exports.lists_of(service, dataset, job)
    return _Download(tables, f"{dataset}-lists", asked.format, asked.escape)
