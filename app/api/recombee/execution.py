"""Running entries in order. Neighbouring writes share a transaction, whoever sent them."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import groupby
from typing import Any, TypeAlias

from starlette.concurrency import run_in_threadpool

from app.api.errors import INTERNAL_ERROR, error_body
from app.api.recombee.lines import Lines
from app.api.recombee.routes import Call
from app.api.recombee.routing import Entry
from app.errors import ForbiddenError, status_of
from app.services.entities import in_chunks
from app.services.service import Service, Session
from app.services.serving.selection import Caller
from recengine.errors import RecengineError

logger = logging.getLogger(__name__)

Answer: TypeAlias = tuple[int, Any]
Work: TypeAlias = tuple[Caller, Entry]

_WRITES_A_TRANSACTION = 1000


def failure(error: Exception) -> Answer:
    if isinstance(error, RecengineError):
        return status_of(error), error_body(status_of(error), str(error))
    logger.error("A request failed", exc_info=error)
    return 500, error_body(500, INTERNAL_ERROR)


def run_entry(session: Session, caller: Caller, entry: Entry) -> Answer:
    route, ids, params = entry
    try:
        if caller.is_public and not route.is_public:
            raise ForbiddenError(
                "The public token may only add interactions and ask for items. Use the private token."
            )
        checked: Any = params
        if route.params is not None:
            checked = route.params.parse({k: v for k, v in params.items() if v is not None})
        result = route.handle(Call(session, caller, ids, checked))
    except RecengineError as error:
        return failure(error)
    return route.status, "ok" if result is None else result


def _groups(work: Sequence[Work]) -> Iterator[tuple[bool, list[Work]]]:
    for are_writes, run in groupby(work, key=lambda pair: pair[1].route.mode == "write"):
        for group in in_chunks(list(run), _WRITES_A_TRANSACTION if are_writes else 1):
            yield are_writes, group


def run_all(service: Service, dataset: int, work: Sequence[Work]) -> list[Answer]:
    """An answer for each entry. A write is answered only once it is committed."""
    answers: list[Answer] = []
    try:
        with service.open(dataset) as session:
            for are_writes, group in _groups(work):
                with session.writing() if are_writes else nullcontext():
                    finished = [run_entry(session, *pair) for pair in group]
                answers += finished
    except Exception as error:
        answers += [failure(error)] * (len(work) - len(answers))
    return answers


class WriteCombiner:
    """Single writes that arrive while a commit is under way share the next one."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._lines = Lines(self._commit)

    def write(self, dataset: int, work: Work) -> asyncio.Future[Answer]:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._lines.join(dataset, (work, answer))
        return answer

    async def _commit(self, dataset: int, group: list[tuple[Work, asyncio.Future[Answer]]]) -> None:
        work = [pair for pair, _ in group]
        answers = await run_in_threadpool(run_all, self._service, dataset, work)
        for (_, future), answer in zip(group, answers, strict=True):
            if not future.cancelled():
                future.set_result(answer)
