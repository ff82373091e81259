"""Distances and regions on a spherical Earth. A point is `[latitude, longitude]` in degrees."""

import numpy as np

from recengine.arrays import Array
from recengine.reql import limits
from recengine.reql.columns import Column, Lists, Scalars, size_of, with_nulls
from recengine.reql.conversions import as_collection, as_floats
from recengine.reql.errors import ReqlError
from recengine.reql.types import CIRCLE, DOUBLE, POLYGON

_EARTH_RADIUS_METRES = 6_371_000.0


def earth_distance(*arguments: Column) -> Column:
    if len(arguments) == 2:
        metres = _metres(*_coordinates(arguments[0]), *_coordinates(arguments[1]))
    else:
        metres = _metres(*map(as_floats, arguments))
    return Scalars(DOUBLE, metres, np.isnan(metres))


def circle(centre: Column, kilometres: Column) -> Column:
    fields = np.column_stack(
        np.broadcast_arrays(*_coordinates(centre), as_floats(kilometres) * 1e3)
    )
    return _regions(CIRCLE.kind, np.full(len(fields), 3), fields)


def polygon(vertices: Column) -> Column:
    if vertices.type.kind == "set":
        raise ReqlError("A polygon's vertices need an order: write them in [...].")
    vertices = as_collection(vertices)
    fields = np.column_stack(_coordinates(vertices.elements))
    return with_nulls(_regions(POLYGON.kind, vertices.lengths * 2, fields), vertices.lengths < 3)


def contains(regions: Lists, points: Column) -> Array:
    latitudes, longitudes = _coordinates(points)
    if regions.type == CIRCLE:
        latitude, longitude, radius = _fields(regions, 3)
        inside: Array = _metres(latitudes, longitudes, latitude, longitude) <= radius
        return inside
    size = size_of(regions, points)
    places = np.broadcast_to(_directions(latitudes, longitudes), (size, 3))
    corners = _directions(*as_floats(regions.elements).reshape(-1, 2).T)
    inside = np.zeros(size, bool)
    starts, counts = regions.starts // 2, regions.lengths // 2
    for row in np.flatnonzero(counts):
        rows = slice(None) if len(regions) == 1 else slice(row, row + 1)
        inside[rows] = _encloses(corners[starts[row] : starts[row] + counts[row]], places[rows])
    return inside


def _encloses(corners: Array, places: Array) -> Array:
    """Seen from a place inside, the edges turn through a full circle; from outside, they cancel."""
    # The same holds on the far side of the Earth, which the cap around the corners rules out.
    middle = corners.sum(axis=0)
    near = np.flatnonzero(places @ middle >= max((corners @ middle).min(), 0))
    candidates = places[near]
    turn = np.zeros(len(near))
    for first, second in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        limits.check_time()
        # Differences keep their precision where the corners are only metres apart.
        to_first, to_second = first - candidates, second - candidates
        along = _dot(to_first, candidates) * _dot(to_second, candidates)
        sine = to_first @ np.cross(first, second - first)
        turn += np.arctan2(sine, _dot(to_first, to_second) - along)
    inside = np.zeros(len(places), bool)
    inside[near] = np.abs(turn) > np.pi
    return inside


def _dot(left: Array, right: Array) -> Array:
    products: Array = np.einsum("ij,ij->i", left, right)
    return products


def _regions(kind: str, lengths: Array, fields: Array) -> Column:
    """A region with a missing field is empty."""
    values = fields.ravel()
    regions = Lists.of(kind, lengths, Scalars(DOUBLE, values, None))
    return with_nulls(regions, regions.any(~np.isfinite(values)))


def _coordinates(points: Column) -> list[Array]:
    if points.type.kind not in ("array", "null"):
        raise ReqlError(f"Expected a point, [latitude, longitude], but found {points.type}.")
    return _fields(as_collection(points), 2)


def _fields(lists: Lists, count: int) -> list[Array]:
    """A column for each position of lists that have `count` numbers; NaN for other lists."""
    values = as_floats(lists.elements)
    complete = lists.lengths == count
    if complete.all():
        return list(values.reshape(-1, count).T)
    fields = np.full((len(lists), count), np.nan)
    fields[complete] = values[complete.take(lists.owners)].reshape(-1, count)
    return list(fields.T)


def _directions(latitudes: Array, longitudes: Array) -> Array:
    north, east = np.radians(latitudes), np.radians(longitudes)
    width = np.cos(north)
    return np.column_stack([width * np.cos(east), width * np.sin(east), np.sin(north)])


def _metres(*degrees: Array) -> Array:
    """The haversine formula."""
    north, east, other_north, other_east = (angle * (np.pi / 180) for angle in degrees)
    across = np.cos(north) * np.cos(other_north) * np.sin((east - other_east) / 2) ** 2
    haversine = np.clip(np.sin((north - other_north) / 2) ** 2 + across, 0, 1)
    metres: Array = 2 * _EARTH_RADIUS_METRES * np.arcsin(np.sqrt(haversine))
    return metres
