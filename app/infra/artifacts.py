"""Uploads, snapshots and models: files that are written once and appear whole."""

import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from app.errors import ArtifactError
from app.infra.settings import Settings
from recengine.errors import InvalidInputError

_ABANDONED_SECONDS = 3600


class ArtifactStore:
    """A folder that the API and the workers share. Names are paths relative to it."""

    def __init__(self, settings: Settings) -> None:
        location = (settings.artifact_url or "").removeprefix("file://")
        if "://" in location:
            raise InvalidInputError(
                "RECENGINE_ARTIFACT_URL must be a folder that the API and the workers share. "
                "Object stores are not supported."
            )
        self._root = Path(location).absolute() if location else settings.folder() / "artifacts"
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._drafts = self._root / "drafts"

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A file to write and then `publish`. It is removed otherwise."""
        path = self._drafts / uuid.uuid4().hex
        try:
            self._drafts.mkdir(exist_ok=True)
            yield path
        except OSError as error:
            reason = error.strerror or error
            raise ArtifactError(f"The artifact store cannot be written: {reason}.") from error
        finally:
            path.unlink(missing_ok=True)

    def publish(self, draft: Path, name: str) -> None:
        target = self._root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        _sync(draft)
        draft.replace(target)
        _sync(target.parent)

    def find(self, name: str) -> Path | None:
        """A local path to read the artifact from."""
        path = self._root / name
        return path if path.is_file() else None

    def fetch(self, name: str) -> Path:
        if (path := self.find(name)) is None:
            raise ArtifactError(
                f"{name} is missing from the artifact store. The API and the workers must all have "
                "the same RECENGINE_ARTIFACT_URL."
            )
        return path

    def delete_folder(self, name: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._root / name)

    def job_folders(self) -> list[tuple[int, str]]:
        """The dataset key and job id of each."""
        return [(int(path.parts[-3]), path.name) for path in self._root.glob("datasets/*/jobs/*")]

    def delete_abandoned_drafts(self) -> None:
        for path in self._drafts.glob("*"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    path.unlink()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def dataset_folder(dataset: int) -> str:
    return f"datasets/{dataset}"


def job_folder(dataset: int, job_id: str) -> str:
    """For what a job needs only until it ends."""
    return f"{dataset_folder(dataset)}/jobs/{job_id}"


def model_folder(dataset: int, model_id: str) -> str:
    return f"{dataset_folder(dataset)}/models/{model_id}"
