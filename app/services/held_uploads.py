"""Uploads that wait, as drafts, while a person checks how they will be read."""

import re
from pathlib import Path

from app.errors import NotFoundError
from app.services import jobs
from app.services.service import Session


def _name(session: Session, upload_id: str) -> str:
    return f"drafts/{session.key}-{upload_id}"


def keep(session: Session, upload: Path) -> str:
    upload_id = jobs.new_id()
    session.service.artifacts.publish(upload, _name(session, upload_id))
    return upload_id


def find(session: Session, upload_id: str) -> Path:
    """Each look gives the file another hour before the janitor removes it."""
    is_id = re.fullmatch(r"[0-9a-f]{32}", upload_id)
    path = session.service.artifacts.find(_name(session, upload_id)) if is_id else None
    if path is None:
        raise NotFoundError(
            "This file has been imported or discarded, or waited over an hour. Drop it again."
        )
    path.touch()
    return path
