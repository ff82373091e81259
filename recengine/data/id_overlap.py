"""How many of a file's ids meet those already stored, and the likely cause when few do."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recengine.data.vocabulary import Vocabulary

_MOST = 0.9
_FEW = 0.1
_SAMPLE = 200_000
_MOJIBAKE = re.compile("[Â-Å][\xa0-\xbf]")


@dataclass(frozen=True)
class _Damage:
    cause: str
    advice: str
    undo: Callable[[pa.Array], pa.Array]


def _without(pattern: str, kept: str = "") -> Callable[[pa.Array], pa.Array]:
    return partial(pc.replace_substring_regex, pattern=pattern, replacement=kept)


def _without_accents(ids: pa.Array) -> pa.Array:
    """`é` as `e`, also where its UTF-8 was read as two Western letters."""
    plain = pc.utf8_normalize(pa.array([_mended(id_) for id_ in ids.to_pylist()], ids.type), "NFKD")
    return _without(r"\pM")(plain)


def _mended(id_: str) -> str:
    return _MOJIBAKE.sub(lambda pair: pair[0].encode("cp1252").decode(), id_)


_DAMAGES = (
    _Damage("stray quotes", "remove the quotes", _without(r"""^=?["'\\]+|["'\\]+$""")),
    _Damage("a decimal ending", "write whole numbers", _without(r"^(\d+)[.,]0+$", r"\1")),
    _Damage("hyphens, spaces or other marks", "write them alike", _without(r"[-_.,\pZ\p{Cf}]")),
    _Damage("lost leading zeros", "export the column as text", _without(r"^0+(.)", r"\1")),
    _Damage("accents or their encoding", "check the encoding", _without_accents),
    _Damage("upper and lower case", "use one case", pc.utf8_lower),
    _Damage("a prefix", "add or remove it", _without(r"^\D+(\d+)$", r"\1")),
)


def id_overlap(ids: Vocabulary, stored: Vocabulary) -> dict[str, Any]:
    """`cause` is None where most of the smaller side meets, or some do and nothing explains the rest.

    >>> id_overlap(Vocabulary(["007", "042"]), Vocabulary(["7", "42", "5"]))["cause"]
    "The ids differ by lost leading zeros: the file has '007' where the dataset has '7'. Export the column as text, and import again."
    """  # noqa: E501
    ours, theirs = ids.ids, stored.ids
    is_shared = pc.is_in(ours, theirs)
    shared, possible = is_shared.true_count, min(len(ours), len(theirs))
    report = {"ids": len(ours), "stored": len(theirs), "shared": shared, "cause": None}
    if shared >= _MOST * possible:
        return report
    apart = ours.filter(pc.invert(is_shared)), theirs.filter(pc.invert(pc.is_in(theirs, ours)))
    # Trying causes on a part of the file's ids is enough to find them.
    sample = apart[0][:_SAMPLE], apart[1]
    damages = _needed(sample)
    mended = _meeting(apart, damages).true_count if damages else 0
    # A few short ids meet by chance under any rule.
    if mended and mended >= max(shared, possible - shared if shared else 0) * _FEW / 5:
        return report | {"cause": _explained(apart, damages), "wouldShare": shared + mended}
    if shared < _FEW * possible:
        report["cause"] = (
            f"The ids may be of different things: the file has {_examples(apart[0])}, and the "
            f"dataset {_examples(apart[1])}. Unless they are new, check which column was read."
        )
    return report


def _undone(ids: pa.Array, damages: Sequence[_Damage]) -> pa.Array:
    for damage in damages:
        ids = damage.undo(ids)
    return ids


def _meeting(apart: tuple[pa.Array, pa.Array], damages: Sequence[_Damage]) -> pa.Array:
    return pc.is_in(*(_undone(ids, damages) for ids in apart))


def _needed(apart: tuple[pa.Array, pa.Array]) -> list[_Damage]:
    """The damages that part the two sides. One that both sides show alike parts nothing."""
    few = [ids[:1000] for ids in apart]
    damages = []
    for damage in _DAMAGES:
        undone = [damage.undo(ids) for ids in few]
        # A rule that makes different ids of one side equal would make anything meet.
        is_fair = all(
            len(a.unique()) >= _MOST * len(b.unique()) for a, b in zip(undone, few, strict=True)
        )
        changed = [not a.equals(b) for a, b in zip(undone, few, strict=True)]
        if is_fair and any(changed) and not (damage is _DAMAGES[-1] and all(changed)):
            damages.append(damage)
            few = undone
    best = _meeting(apart, damages).true_count if damages else 0
    for damage in reversed(damages.copy() if best else []):
        others = [other for other in damages if other is not damage]
        if _meeting(apart, others).true_count >= 0.98 * best:
            damages = others
    return damages if best else []


def _explained(apart: tuple[pa.Array, pa.Array], damages: list[_Damage]) -> str:
    ours, theirs = apart
    partners = pc.index_in(*(_undone(ids, damages) for ids in apart))
    pairs = zip(ours.filter(partners.is_valid()), theirs.take(partners.drop_null()), strict=True)
    one, other = max(
        ((a.as_py(), b.as_py()) for a, b in itertools.islice(pairs, 100)),
        key=lambda pair: abs(len(pair[0]) - len(pair[1])),
    )
    advice = ", ".join(damage.advice for damage in damages).capitalize()
    return (
        f"The ids differ by {' and '.join(damage.cause for damage in damages)}: the file has "
        f"{one!r} where the dataset has {other!r}. {advice}, and import again."
    )


def _examples(ids: pa.Array) -> str:
    return " and ".join(repr(id_[:60]) for id_ in ids[:2].to_pylist())
