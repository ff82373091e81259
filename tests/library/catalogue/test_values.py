import pytest

from recengine.data.catalogue import checked_value
from recengine.data.properties import ARROW_TYPES
from recengine.errors import InvalidInputError


@pytest.mark.parametrize(
    ("type_", "value", "stored"),
    [
        ("int", 5.0, 5),
        ("int", 2**63 - 1, 2**63 - 1),
        ("double", 5, 5.0),
        ("boolean", False, False),
        ("string", " 007 ", " 007 "),
        ("timestamp", 1711843200, 1711843200.0),
        ("timestamp", 1711843200500, 1711843200.5),
        ("timestamp", "2024-03-31T00:00:00.250Z", 1711843200.25),
        ("timestamp", "2024-03-31T02:00+02:00", 1711843200.0),
        ("timestamp", "2024-03-31T00:00:00", 1711843200.0),
        ("set", ["b", "a", "b", 7], ["b", "a", "7"]),
        ("imageList", [], []),
        ("vector", [1, 0.5], [1.0, 0.5]),
        *[(type_, None, None) for type_ in ARROW_TYPES],
    ],
)
def test_a_fitting_value_is_stored_in_its_types_form(type_, value, stored):
    assert repr(checked_value(type_, value)) == repr(stored)


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        *[("int", value) for value in ("5", 5.5, True, 2**63, float("inf"))],
        *[("double", value) for value in ("5", False, float("nan"), 10**400)],
        *[("boolean", value) for value in (1, "true")],
        *[("string", value) for value in (5, "a\0", "\ud800")],
        *[("timestamp", value) for value in ("soon", True, 1e300, float("nan"))],
        *[("set", value) for value in ("a", [None], [["a"]], [True])],
        *[("image", value) for value in ("a.jpg", "file:///a.jpg", ["http://a.example/a.jpg"])],
        *[("imageList", value) for value in ("http://a.example/a.jpg", ["a.jpg"])],
        *[("vector", value) for value in ([], ["1"], [1e39], [0] * 20_000)],
        *[(type_, {"a": 1}) for type_ in ARROW_TYPES],
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_misfit_is_refused_with_the_propertys_name_and_type(type_, value):
    with pytest.raises(InvalidInputError, match=f"'size' has the type {type_}, so it takes"):
        checked_value(type_, value, "size")
