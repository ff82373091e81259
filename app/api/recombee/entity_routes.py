"""Items, users and their properties; and the dataset as a whole."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue

from app.api.recombee import answers
from app.api.recombee.routes import Call, Params, Route
from app.errors import ForbiddenError
from app.services import datasets, entities, filtering, interactions, properties, scenarios
from app.services.entities import ITEMS, USERS, Side
from app.services.serving.options import PropertyNames
from recengine.data.properties import PropertyType


class Cascade(Params):
    cascade_create: bool = False


class Listing(Params):
    filter: str | None = None
    count: Annotated[int, Field(ge=0)] | None = None
    offset: Annotated[int, Field(ge=0)] = 0
    return_properties: bool = False
    included_properties: PropertyNames | None = None
    """Narrows `returnProperties`, without which the answer is a list of ids."""


class Label(Params):
    name: str
    settings: dict[str, JsonValue] | None = None


_LabelOrName = Annotated[Label, BeforeValidator(lambda v: {"name": v} if isinstance(v, str) else v)]


class NewProperty(Params):
    type: PropertyType
    role: _LabelOrName | None = None
    metadata: list[_LabelOrName] | None = None


class Filtered(Params):
    filter: str


class FilteredChanges(Filtered):
    changes: dict[str, Any]


def _routes_of(side: Side) -> list[Route]:
    def add(call: Call) -> None:
        entities.add(call.session, side, call.ids[0])

    def remove(call: Call) -> None:
        with call.session.writing():
            entities.remove(call.session, side, [entities.require(call.session, side, call.ids[0])])

    def set_values(call: Call) -> None:
        values = dict(call.params)
        cascade = Cascade.parse({"cascadeCreate": values.pop("!cascadeCreate", None) or False})
        entities.set_values(call.session, side, call.ids[0], values, cascade.cascade_create)

    def get_values(call: Call) -> dict[str, Any]:
        return entities.values_of(
            call.session, side, entities.require(call.session, side, call.ids[0])
        )

    def list_matching(call: Call) -> list[Any]:
        asked: Listing = call.params
        page = slice(asked.offset, None if asked.count is None else asked.offset + asked.count)
        catalogue, keys = filtering.list_matching(call.session, side, asked.filter, page)
        ids = catalogue.ids.at(keys)
        if not asked.return_properties:
            return ids
        values = filtering.property_values(catalogue, keys, asked.included_properties)
        return [{side.id_name: id_} | row for id_, row in zip(ids, values, strict=True)]

    def add_property(call: Call) -> None:
        details = call.params.model_dump(exclude={"type"}, exclude_none=True)
        properties.add(call.session, side, call.ids[0], call.params.type, details)

    def remove_property(call: Call) -> None:
        properties.remove(call.session, side, call.ids[0])

    def get_property(call: Call) -> dict[str, Any]:
        return properties.describe(call.session, side, call.ids[0])

    def list_properties(call: Call) -> list[dict[str, Any]]:
        return properties.list_all(call.session, side)

    name, base = side.entity, f"/{side.plural}"
    one, one_property = f"{base}/{{{side.id_name}}}", f"{base}/properties/{{name}}"
    values, described = {"country": "CZ"}, {"name": "country", "type": "string"}
    return [
        Route(("PUT",), one, add, f"Add one {name}", "write", status=201),
        Route(("DELETE",), one, remove, f"Delete one {name}, with its events", "write"),
        Route(
            ("POST",),
            one,
            set_values,
            f"Set one {name}'s values",
            "write",
            None,
            example=values | {"!cascadeCreate": True},
        ),
        Route(
            ("GET",),
            one,
            get_values,
            f"Get one {name}'s values",
            "read",
            answer=values,
            answer_type=answers.Values,
        ),
        Route(
            ("GET",),
            f"{base}/list/",
            list_matching,
            f"List {name}s by id",
            "read",
            Listing,
            answer=[f"{name}-1"],
            answer_type=list[str] | list[answers.Values],
        ),
        Route(
            ("PUT",),
            one_property,
            add_property,
            f"Add one {name} property",
            "write",
            NewProperty,
            201,
            example={"type": "string"},
        ),
        Route(("DELETE",), one_property, remove_property, f"Delete one {name} property", "write"),
        Route(
            ("GET",),
            one_property,
            get_property,
            f"Get one {name} property",
            "read",
            answer=described,
            answer_type=answers.ListedProperty,
        ),
        Route(
            ("GET",),
            f"{base}/properties/list/",
            list_properties,
            f"List {name} properties",
            "read",
            answer=[described],
            answer_type=list[answers.ListedProperty],
        ),
    ]


def _counted(ids: list[str]) -> dict[str, Any]:
    return {"count": len(ids), "itemIds": ids}


def _update_more(call: Call) -> dict[str, Any]:
    return _counted(
        filtering.update_matching(call.session, call.params.filter, call.params.changes)
    )


def _delete_more(call: Call) -> dict[str, Any]:
    return _counted(filtering.delete_matching(call.session, call.params.filter))


def _merge_users(call: Call) -> None:
    if call.caller.is_public and not call.session.config.settings.public_merge_users:
        raise ForbiddenError("The public token may merge users only if publicMergeUsers is set.")
    target, source = call.ids
    interactions.merge_users(call.session, target, source, call.params.cascade_create)


def _list_scenarios(call: Call) -> list[dict[str, Any]]:
    return [{"id": s["id"], "endpoint": s["endpoint"]} for s in scenarios.list_all(call.session)]


_CHEAP = {"filter": "'price' < 5"}

ROUTES = [
    *_routes_of(ITEMS),
    *_routes_of(USERS),
    Route(
        ("POST",),
        "/more-items/",
        _update_more,
        "Set values of the items that a filter selects",
        "alone",
        FilteredChanges,
        example=_CHEAP | {"changes": {"on_sale": True}},
        answer=_counted(["tea"]),
        answer_type=answers.Counted,
    ),
    Route(
        ("DELETE",),
        "/more-items/",
        _delete_more,
        "Delete the items that a filter selects",
        "alone",
        Filtered,
        example=_CHEAP,
        answer=_counted(["tea"]),
        answer_type=answers.Counted,
    ),
    Route(
        ("PUT", "POST"),
        "/users/{targetUserId}/merge/{sourceUserId}",
        _merge_users,
        "Move a user's events to another user, and delete the first",
        "write",
        Cascade,
        is_public=True,
        example={"cascadeCreate": True},
    ),
    Route(
        ("GET",),
        "/scenarios/",
        _list_scenarios,
        "List scenarios",
        "read",
        answer=[{"id": "homepage", "endpoint": "items-to-user"}],
        answer_type=list[answers.ListedScenario],
    ),
    Route(
        ("DELETE",),
        "/",
        lambda call: datasets.reset(call.session),
        "Erase all data and models, keeping tokens, settings and scenarios",
        "alone",
    ),
]
