"""Waiting for a job."""

import time
from typing import TYPE_CHECKING, Any

from app.cli import output, progress
from app.cli.exits import CommandError, Exit

if TYPE_CHECKING:
    from app.cli.client import Client

UNFINISHED = ("queued", "running")

_POLL_SECONDS = 0.5
_LONGEST_OUTAGE_SECONDS = 60  # a job outlives a restart of the service


def see_through(client: "Client", job: dict[str, Any], detach: bool = False) -> dict[str, Any]:
    """Follow a job that this command started. An interrupt cancels it."""
    if detach:
        return job
    try:
        return follow(client, job)
    except KeyboardInterrupt:
        job = _cancel(client, job)
        if job["status"] == "cancelled":
            output.note(f"Cancelled the {job['kind']} job.")
        raise


def _cancel(client: "Client", job: dict[str, Any]) -> Any:
    try:
        return client.ask("POST", "/v1/jobs/{}/cancel", job["id"])
    except CommandError as error:
        raise CommandError(
            f"The job {job['id']} was not cancelled. {error.message}", Exit.INTERRUPTED
        ) from None


def follow(client: "Client", job: dict[str, Any]) -> dict[str, Any]:
    with progress.showing(job["kind"].capitalize()) as update:
        answered_at = time.monotonic()
        while job["status"] in UNFINISHED:
            try:
                job = client.ask("GET", "/v1/jobs/{}", job["id"], query={"wait": _POLL_SECONDS})
            except CommandError as error:
                if error.exit_code != Exit.UNAVAILABLE:
                    raise
                if time.monotonic() - answered_at > _LONGEST_OUTAGE_SECONDS:
                    again = f"'recengine jobs follow {job['id']}' waits for the job again."
                    raise CommandError(f"{error.message} {again}", Exit.UNAVAILABLE) from None
                update(None, "the service does not answer; still trying")
                time.sleep(_POLL_SECONDS)
            else:
                answered_at = time.monotonic()
                update(None if job["status"] == "queued" else job["progress"], state_of(job))
    return job


def state_of(job: dict[str, Any]) -> str:
    if job["status"] == "queued":
        return "waiting for a worker, or for earlier jobs"
    activity, parts = job.get("activity") or {}, []
    if activity.get("stage") == "searching" and activity.get("trials"):
        parts.append(output.counted(activity["trials"], "trial"))
    elif activity:
        parts.append(activity["stage"])
    if best := activity.get("best"):
        parts.append(f"best {best['algorithm']} {output.figure(best['value'])}")
    if job.get("secondsLeft") is not None:
        parts.append(f"{output.duration(round(job['secondsLeft']))} left")
    return ", ".join(parts)
