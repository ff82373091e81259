"""SQLite has only the statistics that it is given, so its choice of index can be checked."""

import pytest
from sqlalchemy import event

from app.infra.schema import migrate
from app.infra.settings import Settings
from app.services import datasets, entities, interactions
from app.services.config import DatasetSettings
from app.services.entities import ITEMS, USERS
from app.services.interactions import Event
from app.services.service import Service
from app.services.serving.histories import LiveHistory, users_of_item
from recengine.data.feedback import Kind

VIEW = Event(Kind.VIEW_PORTION, "ann", "tea")
LARGE = ("events", "other", "impressions", "repeats", "property_changes")
ACTIONS = {
    "set values": lambda session: entities.set_values(session, ITEMS, "tea", {}, cascade=False),
    "delete user": lambda session: entities.remove(session, USERS, [0]),
    "history": lambda session: LiveHistory.read(session, "ann"),
    "add": lambda session: interactions.add(
        session, Event(Kind.PURCHASE, "bo", "jam"), cascade=True
    ),
    "remove": lambda session: interactions.remove(session, VIEW),
    "list by item": lambda session: interactions.list_of(session, ITEMS, "tea", Kind.PURCHASE),
    "list by user": lambda session: interactions.list_of(session, USERS, "ann", Kind.PURCHASE),
    "users of item": lambda session: users_of_item(session, 0),
    "merge": lambda session: interactions.merge_users(session, "bo", "ann", cascade=True),
    "delete item": lambda session: entities.remove(session, ITEMS, [0]),
}


@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
def test_a_small_request_never_scans_a_whole_dataset(tmp_path, action):
    service, statements = (
        Service(Settings(data_dir=tmp_path, database_url=None, redis_url=None)),
        [],
    )
    event.listen(
        service.database.dialect.engine,
        "connect",
        lambda c, _: c.set_trace_callback(statements.append),
    )
    migrate(service.database)
    datasets.register(service, "shop", DatasetSettings())
    with service.open("shop") as session:
        interactions.add(session, VIEW, cascade=True)
        assert session.config
        statements.clear()
        with session.writing():
            action(session)
        plans = [
            row[3]
            for statement in list(statements)
            for row in session.connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}")
            if row[3].split()[1:2] in ([table] for table in LARGE)
        ]
    service.database.close()
    assert [plan for plan in plans if "(dataset=? AND" not in plan] == []
    assert statements
