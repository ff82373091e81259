import pytest

from recengine.data.properties import Properties
from recengine.data.vocabulary import Vocabulary
from recengine.reql import Context, Table

ITEM_TYPES = {
    "price": "double",
    "stock": "int",
    "title": "string",
    "on-sale:eu": "boolean",
    "added": "timestamp",
    "tags": "set",
    "photo": "image",
    "photos": "imageList",
    "place": "vector",
    "parent": "string",
}
ITEMS = {
    "a": {
        "price": 9.5,
        "stock": 3,
        "title": "Žlutý kůň",
        "on-sale:eu": True,
        "added": 1435167350.0,
        "tags": ["red", "big", "red"],
        "photo": "a.png",
        "photos": ["2.png", "1.png", "2.png"],
        "place": [50.0, 14.5],
        "parent": "b",
    },
    "b": {
        "price": 20.0,
        "stock": 0,
        "title": "",
        "on-sale:eu": False,
        "tags": ["big"],
        "parent": "x",
    },
    "c": {},
}
USER_TYPES = {"budget": "int", "likes": "set"}
USERS = {"ann": {"budget": 10, "likes": ["red", "new"]}, "bob": {}}


def _table(id_name, types, rows, **options):
    properties = Properties.from_rows(types, list(rows.values()))
    return Table(id_name, Vocabulary(list(rows)), properties, **options)


@pytest.fixture(scope="session")
def table_of():
    return _table


@pytest.fixture
def items():
    return _table("itemId", ITEM_TYPES, ITEMS)


@pytest.fixture
def no_items():
    return _table("itemId", ITEM_TYPES, {})


@pytest.fixture
def users():
    return _table("userId", USER_TYPES, USERS)


@pytest.fixture
def context(items, users):
    return Context(items, users, item="a", user="ann", now=1435167360.0)
