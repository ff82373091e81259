"""The rows that were measured, kept as JSON lines, and their tables."""

import json
from collections import defaultdict
from typing import NamedTuple

# How many times as long a row may take at ten times the size. Each has room for noise and caches.
CONSTANT, LINEAR, SORTING, QUADRATIC, CUBIC = 3, 13, 20, 130, 1300

HEADER = (
    "| Feature | Through | Usual | Ten times | Growth | Allowed | Peak MB (added) | Baseline | "
    "Times that |\n| --- | --- | ---: | ---: | ---: | ---: | ---: | --- | ---: |"
)


class Row(NamedTuple):
    feature: str
    through: str
    database: str
    scale: int
    seconds: float
    allowed_growth: float
    peak_megabytes: float
    added_megabytes: float
    baseline: str
    baseline_seconds: float


class Pair(NamedTuple):
    usual: Row
    large: Row

    @property
    def growth(self):
        return self.large.seconds / self.usual.seconds

    @property
    def is_too_steep(self):
        return self.growth > self.large.allowed_growth


class Results:
    """An area's rows count once its last line is written, and replace those of an earlier run."""

    def __init__(self, path, events, seed):
        self._path, self._run = path, {"events": events, "seed": seed}
        self.finished, self._begun = {}, {}
        for line in path.read_text().splitlines() if path.exists() else ():
            self._take(json.loads(line))

    def write(self, area, **entry):
        """The entry is `begun`, a `row` or `ended`."""
        entry = self._run | {"area": area} | entry
        with self._path.open("a") as file:
            print(json.dumps(entry), file=file)
        self._take(entry)

    def _take(self, entry):
        if any(entry[name] != value for name, value in self._run.items()):
            return
        area = entry["area"]
        if "begun" in entry:
            self._begun[area] = []
        elif "row" in entry:
            self._begun[area].append(Row(**entry["row"]))
        else:
            self.finished[area] = self._begun[area]

    def pairs(self, area):
        sizes = defaultdict(list)
        for row in self.finished[area]:
            sizes[row.feature, row.through, row.database].append(row)
        return [Pair(*rows) for rows in sizes.values()]


def duration(seconds):
    value, unit = (seconds, "s") if seconds >= 0.9995 else (seconds * 1000, "ms")
    return f"{figure(value)} {unit}"


def figure(value):
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.2g}"


def table(pairs):
    """The two databases share a line."""
    lines = defaultdict(list)
    for pair in pairs:
        lines[pair.large.feature, pair.large.through].append(pair)
    return "\n".join([HEADER, *map(_line, lines.values())])


def _line(pairs):
    def each(cell):
        return " / ".join(map(cell, pairs))

    first = pairs[0].large
    only = f", {first.database}" if first.database and len(pairs) == 1 else ""
    cells = [
        first.feature,
        first.through + only,
        each(lambda pair: duration(pair.usual.seconds)),
        each(lambda pair: duration(pair.large.seconds)),
        each(lambda pair: ("**{}**" if pair.is_too_steep else "{}").format(figure(pair.growth))),
        figure(first.allowed_growth),
        each(lambda pair: f"{pair.large.peak_megabytes:,.0f} ({pair.large.added_megabytes:,.0f})"),
        first.baseline,
        each(lambda pair: figure(pair.large.seconds / pair.large.baseline_seconds)),
    ]
    return f"| {' | '.join(cells)} |"
