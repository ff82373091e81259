"""Uploads, snapshots, models and exports: files that are written once and appear whole."""

import os
import shutil
import time
import uuid
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from app.errors import ArtifactError, UnavailableError

ABANDONED_SECONDS = 3600


class Artifact(NamedTuple):
    name: str
    size: int
    written_at: float


class Folder(NamedTuple):
    """The files of one job, model, export or held upload."""

    dataset: int
    kind: str
    id: str

    def __str__(self) -> str:
        return f"{dataset_folder(self.dataset)}/{self.kind}/{self.id}"


class ArtifactStore(ABC):
    """What the API and the workers share. Names are relative paths."""

    patience: float = 0
    """How many seconds a call waits for an unreachable store. A request cannot wait; a job can."""
    seconds_waited: float = 0

    def __init__(self, drafts: Path) -> None:
        self._drafts = drafts

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A local file to write and then `publish`. It is removed otherwise."""
        path = self._drafts / uuid.uuid4().hex
        try:
            self._drafts.mkdir(mode=0o700, exist_ok=True)
            yield path
        except OSError as error:
            reason = error.strerror or error
            raise ArtifactError(f"The artifact store cannot be written: {reason}.") from error
        finally:
            path.unlink(missing_ok=True)

    @abstractmethod
    def publish(self, draft: Path, name: str) -> None:
        """Moves the file into the store."""

    @abstractmethod
    def find(self, name: str) -> Path | None:
        """A local path to read the artifact from. Open it soon, or else `borrow` it."""

    @abstractmethod
    def at_hand(self, name: str) -> Path | None:
        """Only if it is on this machine already."""

    def fetch(self, name: str) -> Path:
        """Of an artifact that should exist."""
        if (path := self.at_hand(name) or self.find(name)) is None:
            raise ArtifactError(
                f"{name} is missing from the artifact store. The API and the workers must all have "
                "the same RECENGINE_ARTIFACT_URL."
            )
        return path

    @contextmanager
    def borrow(self, name: str) -> Iterator[Path]:
        """A path that lasts for the whole block."""
        yield self.fetch(name)

    @abstractmethod
    def files(self, folder: str) -> list[Artifact]:
        """At any depth."""

    def folders(self) -> dict[Folder, list[Artifact]]:
        found = defaultdict(list)
        for file in self.files("datasets"):
            _, *parts = file.name.split("/")
            if len(parts) == 4 and parts[0].isdecimal():
                found[Folder(int(parts[0]), parts[1], parts[2])].append(file)
        return dict(found)

    @abstractmethod
    def delete_folder(self, name: str) -> None: ...

    def discard_folder(self, name: str) -> None:
        """If the store is away, the janitor deletes it later."""
        with suppress(UnavailableError):
            self.delete_folder(name)

    @abstractmethod
    def is_reachable(self) -> bool: ...

    def tidy_this_machine(self) -> None:
        for file in files_under(self._drafts):
            if file.written_at < time.time() - ABANDONED_SECONDS:
                (self._drafts / file.name).unlink(missing_ok=True)


class FolderStore(ArtifactStore):
    def __init__(self, root: Path) -> None:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        super().__init__(root / "drafts")
        self._root = root

    def publish(self, draft: Path, name: str) -> None:
        target = self._root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        place(draft, target)

    def find(self, name: str) -> Path | None:
        path = self._root / name
        return path if path.is_file() else None

    at_hand = find

    def files(self, folder: str) -> list[Artifact]:
        found = files_under(self._root / folder)
        return [file._replace(name=f"{folder}/{file.name}") for file in found]

    def delete_folder(self, name: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._root / name)

    def is_reachable(self) -> bool:
        return self._root.is_dir()


def files_under(root: Path) -> Iterator[Artifact]:
    """Others may delete them meanwhile."""
    for folder, _, names in os.walk(root):
        for path in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError):
                status = path.stat()
                yield Artifact(path.relative_to(root).as_posix(), status.st_size, status.st_mtime)


def place(draft: Path, target: Path) -> None:
    """Even after a power cut, the target is whole or absent."""
    sync(draft)
    draft.replace(target)
    sync(target.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def dataset_folder(dataset: int) -> str:
    return f"datasets/{dataset}"


def job_folder(dataset: int, job_id: str) -> str:
    """For what a job needs only until it ends."""
    return str(Folder(dataset, "jobs", job_id))


def model_folder(dataset: int, model_id: str) -> str:
    return str(Folder(dataset, "models", model_id))
