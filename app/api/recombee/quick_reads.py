"""Recommendations that arrive together share one trip to the database, on the event loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from starlette.types import Scope

from app.api.recombee.execution import Answer, failure, run_entry
from app.api.recombee.lines import Lines
from app.api.recombee.routing import Entry
from app.errors import TooManyError, UnauthorizedError
from app.infra.event_loop import NeedsThreadError, on_loop
from app.services.entities import in_chunks
from app.services.service import Service, Session, State
from app.services.serving.histories import LiveHistory
from app.services.serving.selection import Caller
from app.services.serving.together import with_shortlists

_MOST_READ_TOGETHER = 64
# Answers leave only when the loop gets a turn. Held back, they would leave the callers idle.
_MOST_SENT_TOGETHER = 2


class _Read(NamedTuple):
    scope: Scope
    entry: Entry
    answer: asyncio.Future[Answer | None]

    def give(self, answer: Answer | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)


class ReadCombiner:
    """The database is read after the last of them has arrived, so none sees older data for it."""

    def __init__(self, service: Service, admit: Callable[[Scope, Session], Caller]) -> None:
        self._service, self._admit = service, admit
        self._lines = Lines(self._answer_all)
        self._states: dict[str, State] = {}

    def read(self, dataset: str, scope: Scope, entry: Entry) -> asyncio.Future[Answer | None]:
        """None means that nothing has changed, and that a thread must answer."""
        read = _Read(scope, entry, asyncio.get_running_loop().create_future())
        self._lines.join(dataset, read)
        return read.answer

    async def _answer_all(self, dataset: str, reads: list[_Read]) -> None:
        for some in in_chunks(reads, _MOST_READ_TOGETHER):
            with suppress(Exception), on_loop():  # whoever caused it meets it again, alone
                await self._answer(dataset, some)
            for read in some:
                read.give(None)

    async def _answer(self, dataset: str, reads: list[_Read]) -> None:
        """Callers are admitted by the last state seen, which the one trip must then confirm."""
        with self._service.open(self._states.pop(dataset, dataset)) as session:
            admitted, refused = [], []
            for read in reads:
                try:
                    admitted.append((read, self._admit(read.scope, session)))
                except (UnauthorizedError, TooManyError) as error:
                    refused.append((read, failure(error)))
            users = [read.entry.ids[0] for read, _ in admitted if read.entry.route.is_for_user]
            state, histories = LiveHistory.read_all(session, users)
            if state is None or _basis(state) != _basis(session.state):
                return
            session.state = self._states[dataset] = state
            for read, refusal in refused:
                read.give(refusal)
            with suppress(NeedsThreadError):
                histories = with_shortlists(session, histories)
            for number, (read, caller) in enumerate(admitted, 1):
                caller.histories = histories
                with suppress(NeedsThreadError):
                    read.give(run_entry(session, caller, read.entry))
                if number % _MOST_SENT_TOGETHER == 0:
                    await asyncio.sleep(0)


def _basis(state: State) -> tuple[int, int]:
    """What admitting callers and reading their events relied on."""
    return state.config_revision, state.published_import
