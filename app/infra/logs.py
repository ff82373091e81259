"""Logging, set up alike in every process."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from app.infra.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
"""Of the request that is being answered, or that submitted the job at hand."""

_job_id: ContextVar[str | None] = ContextVar("job_id", default=None)


@contextmanager
def about_job(job: str, request: str | None) -> Iterator[None]:
    """This thread's lines name the job, and the request that submitted it."""
    job_before, request_before = _job_id.set(job), request_id.set(request)
    try:
        yield
    finally:
        _job_id.reset(job_before)
        request_id.reset(request_before)


def _context() -> dict[str, str]:
    ids = {"requestId": request_id.get(), "jobId": _job_id.get()}
    return {name: value for name, value in ids.items() if value}


class _Json(JsonFormatter):
    def add_fields(
        self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: dict[str, Any]
    ) -> None:
        log_data["time"] = datetime.fromtimestamp(record.created, UTC).isoformat(
            "T", "milliseconds"
        )
        log_data |= {
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
        }
        super().add_fields(log_data, record, message_dict)
        log_data |= _context()


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        request = request_id.get()
        return super().formatMessage(record) + (f" (request {request})" if request else "")


def configure_logging() -> None:
    settings, handler = Settings.from_environment(), logging.StreamHandler()
    if (settings.log_format or ("text" if sys.stderr.isatty() else "json")) == "json":
        handler.setFormatter(_Json(rename_fields={"exc_info": "traceback"}))
    else:
        handler.setFormatter(_Text("%(asctime)s %(levelname)s %(message)s"))
    # Libraries stay at warnings, since their other lines may hold URLs and credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    for package in ("app", "workers"):
        logging.getLogger(package).setLevel(settings.log_level.upper())
