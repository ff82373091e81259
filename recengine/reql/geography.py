"""Distances and regions on a spherical Earth. A point is `[latitude, longitude]` in degrees."""

from itertools import pairwise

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
    for row in limits.timed(np.flatnonzero(counts)):
        rows = slice(None) if len(regions) == 1 else slice(row, row + 1)
        inside[rows] = _encloses(corners[starts[row] : starts[row] + counts[row]], places[rows])
    return inside


def _encloses(corners: Array, places: Array) -> Array:
    """A place is inside if a ray from it crosses an odd number of edges.

    This is decided on a gnomonic map, centred on the polygon, where great circles are straight.
    """
    middle = corners.mean(axis=0)
    lowest = (corners @ middle).min()
    if lowest < 1e-9:
        raise ReqlError("A polygon must fit in the hemisphere around its centre.")
    across = np.cross(middle, np.eye(3)[np.abs(middle).argmin()])
    axes = np.array([across, np.cross(middle, across)])
    heights = places @ middle
    near = np.flatnonzero(heights >= lowest)
    x, y = axes @ places[near].T / heights[near]
    # In order of y, the places level with an edge are one slice.
    order = np.argsort(y)
    near, x, y = near[order], x[order], y[order]
    outline = (corners @ axes.T / (corners @ middle)[:, None]).tolist()
    odd = np.zeros(len(near), bool)
    for (x1, y1), (x2, y2) in limits.timed(pairwise([*outline, outline[0]])):
        level = slice(*np.searchsorted(y, sorted([y1, y2])))
        odd[level] ^= x[level] < x1 + (y[level] - y1) * (x2 - x1) / (y2 - y1)
    inside = np.zeros(len(places), bool)
    inside[near] = odd
    return inside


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
    north, east, other_north, other_east = degrees
    cosines = (1 - 2 * _haversine(north)) * (1 - 2 * _haversine(other_north))
    haversine = _haversine(north - other_north) + cosines * _haversine(east - other_east)
    metres: Array = 2 * _EARTH_RADIUS_METRES * np.arcsin(np.sqrt(np.clip(haversine, 0, 1)))
    return metres


def _haversine(degrees: Array) -> Array:
    # By way of the tangent, which NumPy vectorises for doubles, unlike the sine.
    squares: Array = np.tan(degrees * (np.pi / 360)) ** 2
    squares /= 1 + squares
    return squares
