"""Counting each user's lists, clicks and conversions. Call all of these while writing.

Every change to a user's counts also goes into their group's totals, so results read one row.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
from sqlalchemy import delete, select, update

from app.infra.database import Query
from app.infra.tables import experiments, participants, responses
from app.services.experiments.design import Place, Running
from app.services.service import Session
from recengine.data.feedback import Kind

_RECOMM_ID = re.compile("[0-9a-f]{32}")
_USERS_A_STATEMENT = 5000

_OWN = "dataset = :dataset AND user_key = :user AND experiment = :experiment"
_UNITS = Query(f"SELECT unit, arm, lists, clicks, conversions FROM participants WHERE {_OWN}")
_RESPOND = Query(
    "INSERT INTO responses (dataset, user_key, experiment, recomm_id, outcome) "
    "VALUES (:dataset, :user, :experiment, :recomm_id, :outcome) ON CONFLICT DO NOTHING"
)
_STORE = Query(
    "INSERT INTO participants (dataset, user_key, experiment, unit, arm, lists, clicks, conversions) "
    "VALUES (:dataset, :user, :experiment, :unit, :arm, :lists, :clicks, :conversions) "
    "ON CONFLICT (dataset, user_key, experiment, unit) "
    "DO UPDATE SET clicks = excluded.clicks, conversions = excluded.conversions"
)


class Tally(NamedTuple):
    arm: int
    lists: int = 0
    clicks: int = 0
    conversions: int = 0

    def terms(self) -> dict[str, int]:
        """What it adds to the sums from which rates and their variances follow."""
        lists = max(self[1:])  # a click can be stored before its list is
        terms = {"users": int(lists > 0), "lists": lists, "lists*lists": lists * lists}
        for name, count in (("clicks", self.clicks), ("conversions", self.conversions)):
            terms |= {name: count, f"{name}*{name}": count * count, f"{name}*lists": count * lists}
            terms[f"users with {name}"] = int(count > 0)
        return terms


_TALLY = participants.c[Tally._fields]


def count_lists(session: Session, shown: Iterable[tuple[int, Place]]) -> None:
    """Each was shown to the user with that key."""
    by_experiment: dict[Running, Counter[tuple[int, int]]] = defaultdict(Counter)
    for user, place in shown:
        by_experiment[place.experiment][user, place.arm] += 1
    for experiment, lists in by_experiment.items():
        same = select(experiments.c.id).filter_by(dataset=session.key, salt=experiment.salt)
        if session.execute(same).scalar() is not None:  # it may have been deleted since
            remaining = iter(lists.items())
            while some := dict(islice(remaining, _USERS_A_STATEMENT)):
                _add_lists(session, experiment.number, some)


def _add_lists(session: Session, experiment: int, lists: Mapping[tuple[int, int], int]) -> None:
    keys, shared = [user for user, _ in lists], {"dataset": session.key, "experiment": experiment}
    own = participants.c.user_key.in_(keys), participants.c.unit == participants.c.user_key
    # Both databases delete and insert many rows far faster than they update each.
    taken = delete(participants).filter_by(**shared).where(*own)
    rows = session.execute(taken.returning(participants.c.unit, *_TALLY))
    old, new = {user: Tally(*counts) for user, *counts in rows}, []
    for (user, arm), count in lists.items():
        _, earlier, clicks, conversions = old.get(user, Tally(arm))
        new.append(Tally(arm, earlier + count, clicks, conversions))
    columns = dict(zip(Tally._fields, zip(*new, strict=True), strict=True))
    table = pa.table({"user_key": keys, "unit": keys} | columns)
    session.service.database.dialect.insert_table(session.connection, "participants", table, shared)
    _adjust_totals(session, experiment, old.values(), new)


def count_event(session: Session, user: int, user_id: str, kind: Kind, recomm_id: str) -> None:
    """It counts only if the running experiment gave this user that list, and once for the list."""
    experiment, recomm_id = session.config.experiment, recomm_id.replace("-", "").lower()
    if experiment is None or not _RECOMM_ID.fullmatch(recomm_id):
        return
    own = {"user": user, "experiment": experiment.number}
    units = {user: Tally(experiment.place_of(user_id).arm)}
    units |= {unit: Tally(*counts) for unit, *counts in session.run(_UNITS, **own).fetchall()}
    unit = next((unit for unit in units if experiment.sealed(recomm_id, unit) == recomm_id), None)
    if unit is None:
        return
    counts = units[unit]._asdict()
    for outcome in experiment.outcomes_of(kind):
        counts[outcome] += session.run(
            _RESPOND, **own, recomm_id=recomm_id, outcome=outcome
        ).rowcount
    if Tally(**counts) != units[unit]:
        session.run(_STORE, **own, unit=unit, **counts)
        _adjust_totals(session, experiment.number, [units[unit]], [Tally(**counts)])


def hand_over(session: Session, target: int, source: int) -> None:
    """A merged user stays in the group that they were given, and now goes when the target does."""
    for table in (participants, responses):
        own = update(table).filter_by(dataset=session.key, user_key=source)
        session.execute(own.values(user_key=target))


def forget(session: Session, users: Sequence[int]) -> None:
    """They leave every experiment's results, as if they had never taken part."""
    theirs = participants.c.dataset == session.key, participants.c.user_key.in_(users)
    taken = delete(participants).where(*theirs).returning(participants.c.experiment, *_TALLY)
    by_experiment = defaultdict(list)
    for experiment, *counts in session.execute(taken).all():
        by_experiment[experiment].append(Tally(*counts))
    for experiment, gone in by_experiment.items():
        _adjust_totals(session, experiment, gone, [])
    if by_experiment:
        own = delete(responses).filter_by(dataset=session.key)
        session.execute(own.where(responses.c.user_key.in_(users)))


def _adjust_totals(
    session: Session, experiment: int, old: Iterable[Tally], new: Iterable[Tally]
) -> None:
    own = {"dataset": session.key, "number": experiment}
    stored = session.execute(select(experiments.c.totals).filter_by(**own)).scalar_one()
    totals, changes = [Counter(sums) for sums in stored], Counter(new)
    changes.subtract(old)
    for tally, times in changes.items():
        totals[tally.arm].update({name: times * term for name, term in tally.terms().items()})
    session.execute(update(experiments).filter_by(**own).values(totals=totals))
