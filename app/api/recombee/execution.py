"""Running entries in order. Neighbouring writes share a transaction, whoever sent them."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

from starlette.concurrency import run_in_threadpool

from app.api.errors import INTERNAL_ERROR, error_body
from app.api.recombee.lines import Lines
from app.api.recombee.routes import Call
from app.api.recombee.routing import Entry
from app.errors import ForbiddenError, status_of
from app.services.entities import in_chunks
from app.services.service import Service, Session, State
from app.services.serving import together
from app.services.serving.histories import LiveHistory
from app.services.serving.selection import Caller
from recengine.errors import RecengineError

logger = logging.getLogger(__name__)

Answer: TypeAlias = tuple[int, Any]
Work: TypeAlias = tuple[Caller, Entry]

MOST_READ_TOGETHER = 64

_GROUP_SIZES = {"write": 1000, "quick": MOST_READ_TOGETHER}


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


def read_ahead(session: Session, entries: Sequence[Entry]) -> dict[str, LiveHistory] | None:
    users = [user for entry in entries if (user := entry.user) is not None]
    listed_for = [entry.ids[0] for entry in entries if entry.route.endpoint == "items-to-user"]
    return together.read_together(session, users, listed_for)


def run_all(service: Service, dataset: int | State, work: Sequence[Work]) -> list[Answer]:
    """An answer for each entry. Only an outage, or the dataset's end, fails more than one."""
    answers: list[Answer] = []
    try:
        with service.open(dataset) as session:
            for mode, run in groupby(work, key=lambda pair: pair[1].route.mode):
                for group in in_chunks(list(run), _GROUP_SIZES.get(mode, 1)):
                    for answer in (_written if mode == "write" else _read)(session, group):
                        answers.append(answer)  # an outage must not lose those so far
    except Exception as error:
        answers += [failure(error)] * (len(work) - len(answers))
    return answers


def _read(session: Session, group: list[Work]) -> Iterator[Answer]:
    """Entries that need no shared transaction."""
    histories = None
    if len(group) > 1 and (histories := read_ahead(session, [e for _, e in group])) is None:
        session.refresh()
    read_at = session.state
    for caller, entry in group:
        # An impression's revision must not be newer than its user's events, or it could outlive them.
        is_ahead = histories and session.state is read_at
        try:
            yield run_entry(
                session, replace(caller, histories=histories) if is_ahead else caller, entry
            )
        except Exception as error:
            if session.service.database.is_outage(error):
                raise
            yield failure(error)


def _written(session: Session, group: list[Work]) -> Iterator[Answer]:
    """Each is answered only once it is committed."""
    while group:
        finished: list[Answer] = []
        try:
            with session.writing():
                for pair in group:
                    finished.append(run_entry(session, *pair))
        except Exception as error:
            culprit = len(finished)
            is_shared = isinstance(error, RecengineError) or culprit == len(group)
            if is_shared or session.service.database.is_outage(error):
                raise
            # Those before it were rolled back with it. A savepoint for each would slow every write.
            yield from _written(session, group[:culprit])
            finished = [failure(error)]
            group = group[culprit:]
        yield from finished
        group = group[len(finished) :]


class _Write(NamedTuple):
    state: State
    work: Work
    answer: asyncio.Future[Answer]


class WriteCombiner:
    """Single writes that arrive while a commit is under way share the next one."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._lines = Lines(self._commit)

    def write(self, state: State, work: Work) -> asyncio.Future[Answer]:
        write = _Write(state, work, asyncio.get_running_loop().create_future())
        self._lines.join(state.key, write)
        return write.answer

    async def _commit(self, _dataset: int, writes: list[_Write]) -> None:
        work = [write.work for write in writes]
        answers = await run_in_threadpool(run_all, self._service, writes[-1].state, work)
        for write, answer in zip(writes, answers, strict=True):
            if not write.answer.cancelled():
                write.answer.set_result(answer)
