"""What an import is asked to do, and queueing it with its file."""

from pathlib import Path
from typing import Any, Literal, TypeAlias

from app.infra.artifacts import job_folder
from app.services import jobs
from app.services.service import Session
from recengine.data.catalogue import CatalogueOptions
from recengine.data.sources import ReadOptions
from recengine.errors import InvalidInputError
from recengine.options import Options

ImportKind: TypeAlias = Literal["interactions", "items", "users"]


class ImportRequest(Options):
    kind: ImportKind = "interactions"
    options: dict[str, Any] = {}

    def read_options(self) -> ReadOptions:
        return (ReadOptions if self.kind == "interactions" else CatalogueOptions).parse(
            self.options
        )


def upload_name(dataset: int, job_id: str) -> str:
    return f"{job_folder(dataset, job_id)}/upload"


def submit_import(session: Session, request: ImportRequest, upload: Path) -> str:
    if not upload.stat().st_size:
        raise InvalidInputError(
            "The upload is empty. Send the file as the body (curl --data-binary @FILE), "
            "or as the form field 'file' (curl -F file=@FILE)."
        )
    job_id = jobs.new_id()
    session.service.artifacts.publish(upload, upload_name(session.key, job_id))
    return jobs.add(session, "import", request.model_dump(), job_id)
