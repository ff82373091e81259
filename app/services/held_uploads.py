"""Uploads that wait while a person checks how they will be read."""

import re
from pathlib import Path

from app.errors import NotFoundError
from app.infra.artifacts import Folder
from app.services import jobs
from app.services.service import Session


def _folder(session: Session, upload_id: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{32}", upload_id):
        raise _gone()
    return str(Folder(session.key, "held", upload_id))


def _gone() -> NotFoundError:
    return NotFoundError(
        "This file has been imported or discarded, or waited over an hour. Drop it again."
    )


def keep(session: Session, upload: Path) -> str:
    upload_id = jobs.new_id()
    session.service.artifacts.publish(upload, f"{_folder(session, upload_id)}/upload")
    return upload_id


def find(session: Session, upload_id: str) -> Path:
    """Each look gives the file another hour: the janitor goes by a folder's newest file."""
    artifacts, folder = session.service.artifacts, _folder(session, upload_id)
    with artifacts.draft() as mark:
        if artifacts.find(f"{folder}/upload") is None:
            raise _gone()
        mark.touch()
        artifacts.publish(mark, f"{folder}/seen")
    return artifacts.fetch(f"{folder}/upload")


def discard(session: Session, upload_id: str) -> None:
    session.service.artifacts.discard_folder(_folder(session, upload_id))
