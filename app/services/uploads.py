"""What an import is asked to do, and previewing or queueing it with its file."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from app.infra.artifacts import job_folder
from app.services import jobs
from app.services.export_files import exported_types
from app.services.service import Session
from recengine.data.catalogue import CatalogueOptions
from recengine.data.preview import preview as preview_file
from recengine.data.properties import PropertyType
from recengine.data.sources import ReadOptions
from recengine.errors import InvalidInputError
from recengine.options import Options

ImportKind: TypeAlias = Literal["interactions", "items", "users"]


class ImportRequest(Options):
    kind: ImportKind = "interactions"
    options: dict[str, Any] = {}
    name: Annotated[str, Field(max_length=255, pattern=r"^[^\x00]*$")] | None = None
    """A label for the list of imports, such as the file's name."""

    def read_options(self) -> ReadOptions:
        return (ReadOptions if self.kind == "interactions" else CatalogueOptions).parse(
            self.options
        )

    def known_types(self, session: Session, upload: Path | None = None) -> dict[str, PropertyType]:
        """The properties whose types need no inference."""
        declared = session.config.types["user" if self.kind == "users" else "item"]
        if upload is None or self.kind == "interactions" or "types" in self.options:
            return declared
        return exported_types(upload) | declared


def upload_name(dataset: int, job_id: str) -> str:
    return f"{job_folder(dataset, job_id)}/upload"


def _require_content(upload: Path) -> None:
    if not upload.stat().st_size:
        raise InvalidInputError(
            "The upload is empty. Send the file as the body (curl --data-binary @FILE), "
            "or as the form field 'file' (curl -F file=@FILE)."
        )


def preview(session: Session, request: ImportRequest, upload: Path) -> dict[str, Any]:
    """How the start of the file would be read. Nothing is stored, and the file stays."""
    _require_content(upload)
    return preview_file(upload, request.kind, request.options, request.known_types(session, upload))


def submit_import(session: Session, request: ImportRequest, upload: Path) -> str:
    _require_content(upload)
    job_id = jobs.new_id()
    session.service.artifacts.publish(upload, upload_name(session.key, job_id))
    return jobs.add(session, "import", request.model_dump(exclude_none=True), job_id)
