"""Requests that arrive together share one trip to the database, on the event loop.

That trip admits their callers, and is all that most recommendations need.
"""

import asyncio
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from starlette.types import Scope

from app.api.auth import Keys
from app.api.rates import Rates
from app.api.recombee.execution import MOST_READ_TOGETHER, Answer, failure, read_ahead, run_entry
from app.api.recombee.lines import Lines
from app.api.recombee.routing import Entry
from app.errors import TooManyError, UnauthorizedError
from app.infra.event_loop import NeedsThreadError, on_loop
from app.services.entities import in_chunks
from app.services.service import NoDatasetError, Service, Session, State
from app.services.serving.impressions import ImpressionLog
from app.services.serving.selection import Caller

# Answers leave only when the loop gets a turn. Held back, they would leave the callers idle.
_MOST_SENT_TOGETHER = 2


class Admitted(NamedTuple):
    """A request that a thread must finish. `state` was read after it arrived."""

    state: State
    caller: Caller


Outcome: TypeAlias = Answer | Admitted | None


class _Arrival(NamedTuple):
    scope: Scope
    entry: Entry
    outcome: asyncio.Future[Outcome]

    def give(self, outcome: Outcome) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)


class Arrivals:
    def __init__(
        self, service: Service, keys: Keys, rates: Rates, impressions: ImpressionLog
    ) -> None:
        self._service, self._keys, self._rates = service, keys, rates
        self._impressions = impressions
        self._lines = Lines(self._serve_all)
        self._states: dict[str, State] = {}

    def join(self, dataset: str, scope: Scope, entry: Entry) -> asyncio.Future[Outcome]:
        """None means that the loop could not tell, so that a thread must call `admit`."""
        arrival = _Arrival(scope, entry, asyncio.get_running_loop().create_future())
        self._lines.join(dataset, arrival)
        return arrival.outcome

    def admit(self, dataset: str, scope: Scope) -> Admitted:
        try:
            with self._service.open(dataset) as session:
                return Admitted(session.state, self._caller(scope, session))
        except NoDatasetError:
            self._keys.access(scope, None)  # only the API key may learn that
            raise

    def _caller(self, scope: Scope, session: Session) -> Caller:
        is_public = self._keys.access(scope, session.config) == "public"
        if is_public and "is_paid" not in scope:  # a request may be admitted twice
            self._rates.take(session.key)
            scope["is_paid"] = True
        return Caller(self._impressions, is_public)

    async def _serve_all(self, dataset: str, arrivals: list[_Arrival]) -> None:
        for some in in_chunks(arrivals, MOST_READ_TOGETHER):
            with suppress(Exception), on_loop():  # whoever caused it meets it again, alone
                await self._serve(dataset, some)
            for arrival in some:
                arrival.give(None)

    async def _serve(self, dataset: str, arrivals: list[_Arrival]) -> None:
        """Callers are admitted by the last state seen, which the one trip must then confirm."""
        with self._service.open(self._states.pop(dataset, dataset)) as session:
            admitted, refused = [], []
            for arrival in arrivals:
                try:
                    admitted.append((arrival, self._caller(arrival.scope, session)))
                except (UnauthorizedError, TooManyError) as error:
                    refused.append((arrival, failure(error)))
            histories = read_ahead(session, [arrival.entry for arrival, _ in admitted])
            if histories is None:
                return
            self._states[dataset] = session.state
            for arrival, refusal in refused:
                arrival.give(refusal)
            answered = 0
            for arrival, caller in admitted:
                if arrival.entry.route.mode != "quick":
                    arrival.give(Admitted(session.state, caller))
                    continue
                caller.histories = histories
                try:
                    arrival.give(run_entry(session, caller, arrival.entry))
                except NeedsThreadError:
                    arrival.give(Admitted(session.state, caller))
                if (answered := answered + 1) % _MOST_SENT_TOGETHER == 0:
                    await asyncio.sleep(0)
