"""The figures on a dataset's overview, on both databases."""

import random
from collections import Counter
from contextlib import closing

import pytest
from deployments import eventually

from app.infra.settings import Settings
from app.services import statistics
from app.services.browsing import Browser
from app.services.entities import ITEMS
from app.services.service import Service
from app.web.charts.datasets import activity
from recengine.data.feedback import Kind

DAY = 86_400


@pytest.fixture
def session(shop, deployment):
    service = Service(Settings(**deployment.settings))
    with closing(service.database), service.open(shop.id) as opened:
        yield opened


def test_large_data_is_estimated_at_once_and_then_counted_exactly(shop, session):
    rng = random.Random(0)
    # Later users are busier, so a sample of the first ones would be far off.
    rows = [
        (f"u{user}", f"i{item}", rng.randrange(20_000, 20_003))
        for user in range(1000)
        for item in rng.sample(range(50), 1 + user // 100)
    ]
    shop.upload("user,item,timestamp\n" + "".join(f"{u},{i},{d * DAY + 9}\n" for u, i, d in rows))
    session.refresh()

    def figures():
        return statistics.current(session, most_events=1000)

    assert figures().is_estimate
    assert len(figures().by_user) < 400
    assert figures().interactions == pytest.approx(len(rows), rel=0.15)
    assert statistics.is_count_due(session, figures())
    statistics.start_count(session)
    eventually(lambda: not figures().is_estimate)
    exact = figures()
    assert (exact.users, exact.items, exact.interactions) == shop.counts()
    assert exact.by_day == Counter((day, Kind.DETAIL_VIEW) for *_, day in rows)
    assert list(exact.by_item) == [n for _, n in Counter(i for _, i, _ in rows).most_common()]
    assert not statistics.is_count_due(session, exact)

    imported = shop.submit_upload("user,item\nnew,i1\n", wait=60)
    session.refresh()
    assert figures().is_estimate, "an import must not leave the old figures standing"
    assert statistics.current(session).interactions == len(rows) + 1
    shop.api.ok("POST", f"{shop.path}/imports/{imported['id']}/undo?wait=60")
    session.refresh()
    assert figures().is_estimate


def test_activity_shows_quiet_days_and_says_what_has_no_time(shop, session):
    shop.upload(f"user,item,timestamp\na,x,{20_000 * DAY}\na,y,{20_002 * DAY}\nb,x,\n")
    session.refresh()
    chart = activity(statistics.current(session))
    points = [(point["x"], point["y"]) for point in chart["series"][0]["points"]]
    assert points == [("4 Oct 2024", 1), ("5 Oct 2024", 0), ("6 Oct 2024", 1)]
    assert "Without a time: 1." in chart["summary"]


def test_a_search_takes_its_text_literally_in_any_case(shop, session):
    shop.upload('item_id,name\n1,100% Tea\n2,100 teas\n3,"The ""Jam"""\n', kind="items")
    session.refresh()

    def found(text):
        return [entry.title for entry in Browser(session, ITEMS).page(text, 0, 10)]

    assert (found("% tEA"), found('"jam"'), found("_")) == (["100% Tea"], ['The "Jam"'], [])
    assert found("name") == [], "a property's name is not its value"
