"""Finding the route for a method and a path."""

from collections import defaultdict
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_plus

from app.api.auth import SIGNATURE_FIELDS
from app.api.recombee import entity_routes, interaction_routes, recommendation_routes
from app.api.recombee.batch_route import BATCH
from app.api.recombee.routes import Route
from app.errors import NotFoundError, WrongMethodError

ROUTES = [*recommendation_routes.ROUTES, *interaction_routes.ROUTES, *entity_routes.ROUTES]
"""Those that a batch may hold."""

_LIST_PARAMS = ("exclude", "includedProperties")
_ENTITY_PARAMS = ("userId", "itemId", "targetUserId")

_BY_SHAPE: dict[tuple[str | None, int], list[Route]] = defaultdict(list)
for _route in sorted([*ROUTES, BATCH], key=lambda route: route.segments.count(None)):
    _BY_SHAPE[_route.segments[0], len(_route.segments)].append(_route)


class Entry(NamedTuple):
    """One request, sent alone or in a batch."""

    route: Route
    ids: list[str]
    params: dict[str, Any]

    @property
    def user(self) -> str | None:
        """Whose events a recommendation will need, as far as unchecked parameters tell."""
        if (endpoint := self.route.endpoint) is None:
            return None
        user = self.ids[0] if endpoint.endswith("user") else self.params.get("targetUserId")
        return user if isinstance(user, str) else None


def match(method: str, path: str) -> tuple[Route, list[str]]:
    """`path` is as it was sent, so that an encoded slash stays inside its id."""
    parts = path.removeprefix("/").split("/")
    if "%" in path:
        parts = [unquote(part) for part in parts]
    # A last slash tells `/items/list/` from the item `list`, but may be left out where nothing clashes.
    allowed: list[str] = []
    for segments in (parts, [*parts, ""]):
        for route in _BY_SHAPE.get((segments[0], len(segments)), ()):
            if (ids := route.ids_in(segments)) is not None:
                if method in route.methods:
                    return route, ids
                allowed += route.methods
        if allowed:
            raise WrongMethodError(f"{path} takes {', '.join(sorted(set(allowed)))}, not {method}.")
    if unsupported := recommendation_routes.unsupported(parts):
        return unsupported, []
    raise NotFoundError(f"There is no route {method} {path[:200]}. /docs lists them.")


def parse_query(query: str) -> dict[str, Any]:
    """Lists are split before they are decoded, so an encoded comma stays inside its element."""
    params: dict[str, Any] = {}
    for field in query.split("&"):
        name, _, value = field.partition("=")
        # Python's client writes an explicit None as text.
        if not name or name in SIGNATURE_FIELDS or (value == "None" and name not in _ENTITY_PARAMS):
            continue
        if (name := unquote_plus(name)) in _LIST_PARAMS:
            params.setdefault(name, []).extend(
                unquote_plus(part) for part in value.split(",") if part
            )
        else:
            params[name] = unquote_plus(value)
    return params
