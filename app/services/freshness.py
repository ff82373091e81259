"""The training and tuning jobs that the service submits by itself.

What is due follows from the tables alone, and is decided in the dataset's write turn. So any number
of workers submit each job once.
"""

import logging
import time
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import Row, exists, func, select

from app.errors import ServiceError
from app.infra import tables
from app.infra.tables import datasets, imports, items
from app.services import jobs, models, policies
from app.services.policies import MODEL_KINDS
from app.services.service import Service, Session
from recengine.algorithms.registry import ALGORITHMS

logger = logging.getLogger(__name__)

_FIRST_RECIPE = {"algorithm": "als"}
_LONGEST_SEARCH = 600
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 300, 86_400
_REST_FACTOR = 10  # new events keep a worker busy for at most about a tenth of the time
# Seconds in which a person is probably still at work.
_AFTER_REGISTERING, _AFTER_FIRST_IMPORT, _AFTER_A_PERSON = 30, 3600, 900

_JOBS = tables.jobs.c


class Outlook(NamedTuple):
    """Of retraining, or of retuning."""

    new_events: int
    reason: str
    after_events: int | None = None
    due_at: float | None = None
    trigger: jobs.Trigger | None = None
    failures: int = 0

    @property
    def is_due(self) -> bool:
        return self.due_at is not None and self.due_at <= time.time()


class _Mark(NamedTuple):
    """The job from which time and events are counted."""

    at: float
    changes: int = 0
    seconds: float = 0


class _Planner:
    """Use it within one transaction."""

    def __init__(self, session: Session) -> None:
        self._session, self.active = session, models.active(session)
        self.policy, self._chosen_at, self._chosen_changes = policies.read(session)
        own = select(datasets.c.event_changes, datasets.c.created_at).filter_by(key=session.key)
        self._changes, self._created_at = session.execute(own).one()
        self._is_busy = jobs.has_unfinished(session, *MODEL_KINDS, *jobs.DATA_KINDS)

    def outlook(self, kind: str) -> Outlook:
        mark = self._mark(kind)
        new = self._changes - mark.changes
        if why := self._why_never(kind):
            return Outlook(new, why)
        found = self._first_model(new) if self.active is None else self._next_model(kind, mark, new)
        if self._is_busy:
            reason = "It waits for the dataset's unfinished jobs."
            found = found._replace(reason=reason, due_at=None, trigger=None)
        return self._backed_off(kind, max(mark.at, self._chosen_at), found)

    def _why_never(self, kind: str) -> str | None:
        if not self._session.service.settings.automatic_jobs:
            return "RECENGINE_AUTOMATIC_JOBS is off."
        if not self.policy.enabled:
            return "Automatic jobs are switched off for this dataset."
        if self.active is None and self._session.config.model_ids:
            return "None of the dataset's models is active. Promote one."
        if kind == "tuning" and self.active is None:
            return "It waits for the first model."
        if kind == "tuning" and self.policy.keep_recipe:
            return "keepRecipe is on, as it is once someone has chosen a model or a recipe."
        return None

    def _last_success(self, *conditions: Any) -> Row[Any] | None:
        own = select(*_JOBS["number", "ended_at", "changes_seen", "seconds_spent"])
        own = own.filter_by(dataset=self._session.key, status="succeeded").where(*conditions)
        return self._session.execute(own.order_by(_JOBS.number.desc()).limit(1)).first()

    def _mark(self, kind: str) -> _Mark:
        """A job counts even if its model did not go live, or it would be repeated at once."""
        if kind == "training":
            found = [
                self._last_success(_JOBS.kind == kind, _JOBS.trigger.is_not(None)),
                self.active and self._last_success(_JOBS.id == self.active.job),
            ]
        else:
            found = [self._last_success(_JOBS.kind == kind)]
        job = max(filter(None, found), key=lambda job: job.number, default=None)
        if job is None:
            return _Mark(self._created_at)
        return _Mark(job.ended_at, job.changes_seen or 0, job.seconds_spent)

    def _left_alone_at(self) -> float:
        last = select(func.max(_JOBS.ended_at)).filter_by(dataset=self._session.key, trigger=None)
        ended_at = self._session.execute(last.where(_JOBS.kind.in_(MODEL_KINDS))).scalar()
        return max(self._chosen_at, ended_at or 0) + _AFTER_A_PERSON

    def _first_model(self, new: int) -> Outlook:
        wanted = self.policy.first_model_events
        if not wanted:
            return Outlook(new, "firstModelEvents is 0.")
        if new < wanted:
            return Outlook(new, f"The first model comes at {wanted:,} events.", wanted)
        first = select(func.min(imports.c.created_at)).filter_by(dataset=self._session.key)
        due_at = max(
            self._created_at + _AFTER_REGISTERING,
            (self._session.execute(first).scalar() or 0) + _AFTER_FIRST_IMPORT,
            self._left_alone_at(),
        )
        return Outlook(new, "There are enough events for a first model.", wanted, due_at, "first")

    def _next_model(self, kind: str, mark: _Mark, new: int) -> Outlook:
        policy = self.policy
        hours, asked, usual = (
            (policy.retrain_every_hours, policy.retrain_after_events, max(100, mark.changes // 10))
            if kind == "training"
            else (policy.retune_every_hours, policy.retune_after_events, max(1000, mark.changes))
        )
        wanted = usual if asked is None else asked
        if not new and not (kind == "training" and self._has_new_content()):
            return Outlook(0, "Nothing has changed.", wanted or None)
        # A rollback would otherwise be undone at once, by the very events that led to it.
        since = max(mark.at, self._chosen_at)
        new = self._changes - max(mark.changes, self._chosen_changes)
        times: dict[jobs.Trigger, float] = {"schedule": since + hours * 3600} if hours else {}
        if wanted and new >= wanted:
            rested_at = mark.at + _REST_FACTOR * mark.seconds
            times["events"] = max(rested_at, self._left_alone_at() if asked is None else 0)
        if not times:
            reason = "It waits for more events." if wanted else "It has no schedule or threshold."
            return Outlook(new, reason, wanted or None)
        trigger = min(times, key=times.__getitem__)
        reason = "There are enough new events." if trigger == "events" else "It is on its schedule."
        return Outlook(new, reason, wanted or None, times[trigger], trigger)

    def _has_new_content(self) -> bool:
        """Whether items have changed since the latest model, if the active one reads them."""
        algorithm = ALGORITHMS.get(self.active.algorithm if self.active else "")
        if algorithm is None or "item properties" not in algorithm.needs + algorithm.uses:
            return False
        session = self._session
        seen = select(func.max(tables.models.c.revision)).filter_by(dataset=session.key)
        changed = session.visible(items), items.c.revision > session.execute(seen).scalar()
        return bool(session.execute(select(exists().where(*changed))).scalar())

    def _backed_off(self, kind: str, since: float, found: Outlook) -> Outlook:
        failed = select(func.count(), func.max(_JOBS.ended_at)).where(
            _JOBS.dataset == self._session.key,
            _JOBS.kind == kind,
            _JOBS.trigger.is_not(None),
            _JOBS.status.in_(("failed", "cancelled")),
            _JOBS.ended_at > since,
        )
        failures, last_at = self._session.execute(failed).one()
        if failures and found.due_at is not None:
            retry_at = last_at + min(_FIRST_BACK_OFF * 2 ** (failures - 1), _LONGEST_BACK_OFF)
            if retry_at > found.due_at:
                reason = "The last attempt failed or was cancelled. The list of jobs says why."
                found = found._replace(due_at=retry_at, reason=reason)
        return found._replace(failures=failures)

    def due(self) -> tuple[jobs.JobKind, jobs.Trigger] | None:
        """Retraining comes first: it is quicker, and sure to bring new items into the lists."""
        kinds: tuple[jobs.JobKind, ...] = ("training", "tuning")
        for kind in kinds:
            if (outlook := self.outlook(kind)).is_due and outlook.trigger:
                return kind, outlook.trigger
        return None

    def request(self, kind: str) -> dict[str, Any]:
        if (active := self.active) is None:
            return _FIRST_RECIPE
        terms = ["filters", "metric", "split", "seed"]
        # Whoever promoted a model that missed its floor has set that floor aside.
        terms += [] if (active.promotion or {}).get("belowFloor") else ["floor"]
        same = {
            name: active.request[name] for name in terms if active.request.get(name) is not None
        }
        same["promote"] = "if-not-worse"
        if kind == "training":
            return same | {"algorithm": active.algorithm, "params": active.params}
        plan = {name: v for name, v in self._search_behind(active).items() if name != "floor"}
        budget = plan.get("budget", {})
        if self.policy.retune_seconds or any(budget.values()):
            usual = min(budget.get("seconds") or _LONGEST_SEARCH, _LONGEST_SEARCH)
            plan["budget"] = budget | {"seconds": self.policy.retune_seconds or usual}
        return plan | same

    def _search_behind(self, active: Row[Any]) -> dict[str, Any]:
        """The request of the search that found this recipe, with its algorithms and constraints."""
        searches = select(_JOBS.request, _JOBS.result["algorithm"], _JOBS.result["params"]).where(
            _JOBS.dataset == self._session.key, _JOBS.kind == "tuning", _JOBS.status == "succeeded"
        )
        # Its own job first, since a search with other terms may have come to the same recipe.
        order = (_JOBS.id == active.job).desc(), _JOBS.number.desc()
        for request, *recipe in self._session.execute(searches.order_by(*order)).all():
            if recipe == [active.algorithm, active.params]:
                return dict(request)
        return {}


def describe(session: Session) -> dict[str, Any]:
    with session.snapshot():
        planner = _Planner(session)
        return planner.policy.model_dump() | {
            "retrain": planner.outlook("training")._asdict(),
            "retune": planner.outlook("tuning")._asdict(),
        }


def submit_if_due(session: Session) -> str | None:
    with session.snapshot():  # usually nothing is, and then no writer has been kept waiting
        if _Planner(session).due() is None:
            return None
    with session.writing(changes_data=False):
        planner = _Planner(session)
        if (due := planner.due()) is None:
            return None
        kind, trigger = due
        job_id = jobs.record(session, kind, planner.request(kind), trigger=trigger)
    logger.info("Job %s (%s) is due for %s: %s", job_id, kind, session.state.id, trigger)
    return job_id


def submit_due_jobs(service: Service) -> None:
    if not service.settings.automatic_jobs:
        return
    with_events = datasets.c.id.is_not(None), datasets.c.event_changes > 0
    with service.database.connect() as connection:
        keys = connection.scalars(select(datasets.c.key).where(*with_events)).all()
    for key in keys:
        with suppress(ServiceError), service.open(key) as session:
            submit_if_due(session)
