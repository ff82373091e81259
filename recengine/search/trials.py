"""The record of one attempt in a search."""

from typing import Any, Literal

from recengine.options import Options


class Trial(Options):
    number: int
    algorithm: str
    params: dict[str, Any]
    status: Literal["running", "succeeded", "failed", "cancelled"] = "running"
    """A trial is cancelled when its job is, or when the time budget ends first."""
    score: float | None = None
    """The metric being tuned for, on the validation data. Higher is better: an error is negated."""
    metrics: dict[str, float] = {}
    seconds: float | None = None
    error: str | None = None
