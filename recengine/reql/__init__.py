"""ReQL, the language of filters and boosters, evaluated over whole columns.

>>> from recengine.data.properties import Properties
>>> from recengine.data.vocabulary import Vocabulary
>>> prices = Properties.from_rows({"price": "int"}, [{"price": 5}, {"price": 20}, {}])
>>> items = Table("itemId", Vocabulary(["a", "b", "c"]), prices)
>>> parse("'price' > context_item[\\"price\\"]").mask(items, Context(items, item="a")).tolist()
[False, True, False]
"""

from recengine.reql.errors import ReqlError, UnknownPropertyError
from recengine.reql.expression import Expression, parse
from recengine.reql.table import Context, Table, UserLookup

__all__ = [
    "Context",
    "Expression",
    "ReqlError",
    "Table",
    "UnknownPropertyError",
    "UserLookup",
    "parse",
]
