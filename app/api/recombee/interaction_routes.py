"""The six kinds of interaction."""

from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from app.api.recombee import answers
from app.api.recombee.routes import Call, Params, Route
from app.services import entities, interactions
from app.services.entities import ITEMS, USERS, Side
from app.services.interactions import Event
from app.services.serving.options import Id
from recengine.data.catalogue import checked_value
from recengine.data.feedback import Kind
from recengine.errors import InvalidInputError


def _as_seconds(value: Any) -> Any:
    with suppress(ValueError):
        value = float(value) if isinstance(value, str) else value  # a query holds only text
    try:
        return checked_value("timestamp", value)
    except InvalidInputError:
        raise ValueError("Write epoch seconds, or ISO 8601 (2024-03-31T18:05:00Z)") from None


Seconds = Annotated[float, BeforeValidator(_as_seconds), Field(ge=0, le=1e11)]
Amount = Annotated[float, Field(ge=0, le=1e30)]


class Pair(Params):
    user_id: Id
    item_id: Id


class Timed(Pair):
    timestamp: Seconds | None = None


class InSession(Pair):
    session_id: Id | None = None

    @field_validator("session_id")
    @classmethod
    def _check_session(cls, session_id: str) -> str:
        if not entities.is_valid_id(session_id):
            raise ValueError(f"It must be {entities.ID_RULE}")
        return session_id


class Interaction(Timed):
    cascade_create: bool = False
    recomm_id: str | None = None
    additional_data: dict[str, Any] | None = None


class DetailView(Interaction):
    duration: Annotated[int, Field(ge=0)] | None = None
    auto_presented: bool | None = None


class CartAddition(Interaction):
    amount: Amount = 1
    price: float | None = None


class Purchase(CartAddition):
    profit: float | None = None


class Rating(Interaction):
    rating: Annotated[float, Field(ge=-1, le=1)]


class ViewPortion(Interaction, InSession):
    portion: Annotated[float, Field(ge=0, le=1)]
    auto_presented: bool | None = None
    time_spent: Amount | None = None


_KINDS: dict[Kind, tuple[type[Interaction], dict[str, Any]]] = {
    Kind.DETAIL_VIEW: (DetailView, {}),
    Kind.PURCHASE: (Purchase, {"amount": 2}),
    Kind.RATING: (Rating, {"rating": 0.5}),
    Kind.CART_ADDITION: (CartAddition, {"amount": 2}),
    Kind.BOOKMARK: (Interaction, {}),
    Kind.VIEW_PORTION: (ViewPortion, {"portion": 0.8}),
}


def _event(kind: Kind, params: Params) -> Event:
    """Whatever has no column of its own is kept among the details."""
    fields = params.model_dump(exclude_none=True, exclude={"cascade_create"})
    return Event(
        kind,
        fields.pop("userId"),
        fields.pop("itemId"),
        fields.pop("timestamp", None),
        fields.pop(interactions.VALUE_NAMES.get(kind, ""), 1),
        fields.pop("sessionId", None),
        fields,
    )


def _routes_of(kind: Kind) -> list[Route]:
    params, value = _KINDS[kind]
    name = kind.name.lower().replace("_", " ")
    path = f"/{name.replace(' ', '')}s/"
    pair = {"userId": "user-1", "itemId": "item-1"}

    def add(call: Call) -> None:
        interactions.add(call.session, _event(kind, call.params), call.params.cascade_create)

    def remove(call: Call) -> None:
        interactions.remove(call.session, _event(kind, call.params))

    def listing(side: Side) -> Route:
        return Route(
            ("GET",),
            f"/{side.plural}/{{{side.id_name}}}{path}",
            lambda call: interactions.list_of(call.session, side, call.ids[0], kind),
            f"List one {side.entity}'s {name}s",
            "read",
            answer=[pair | {"timestamp": 1800000000} | value],
            answer_type=list[answers.ListedInteraction],
        )

    chosen_by = InSession if kind == Kind.VIEW_PORTION else Timed
    example = pair | value | {"cascadeCreate": True}
    return [
        Route(
            ("POST",), path, add, f"Add a {name}", "write", params, is_public=True, example=example
        ),
        Route(("DELETE",), path, remove, f"Delete {name}s", "write", chosen_by, example=pair),
        listing(ITEMS),
        listing(USERS),
    ]


ROUTES = [route for kind in Kind for route in _routes_of(kind)]
