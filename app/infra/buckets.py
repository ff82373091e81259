"""An artifact store in an S3-compatible bucket, with a cache on each machine."""

import hashlib
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import pyarrow as pa
import pyarrow.fs
from pydantic import BaseModel, ConfigDict

from app.errors import ArtifactError, UnavailableError
from app.infra.artifacts import (
    ABANDONED_SECONDS,
    Artifact,
    ArtifactStore,
    FolderStore,
    files_under,
    place,
)
from app.infra.settings import Settings
from recengine.errors import InvalidInputError

logger = logging.getLogger(__name__)

T = TypeVar("T")

_MOVED_AT_ONCE = 40 << 20
_RESTING_SECONDS = 1
_SECONDS_TO_OPEN = 60
_WRONG_URL = (
    "RECENGINE_ARTIFACT_URL must be a folder or s3://bucket/prefix, whose query may set "
    "endpoint_override, scheme, region and force_virtual_addressing. Credentials go in "
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
)


class _Query(BaseModel):
    model_config = ConfigDict(extra="forbid")

    endpoint_override: str | None = None
    scheme: Literal["http", "https"] = "https"
    region: str | None = None
    force_virtual_addressing: bool = False


def open_store(settings: Settings) -> ArtifactStore:
    location = (settings.artifact_url or "").removeprefix("file://")
    if "://" in location:
        return BucketStore(location, settings.folder(), settings.cache_bytes)
    return FolderStore(Path(location).absolute() if location else settings.folder() / "artifacts")


def _parse(url: str) -> tuple[str, dict[str, Any]]:
    """The bucket with its prefix, and how to reach it."""
    try:
        parts = urlsplit(url)
        query = _Query.model_validate(dict(parse_qsl(parts.query, keep_blank_values=True)))
    except ValueError:
        raise InvalidInputError(_WRONG_URL) from None
    root = unquote(parts.netloc + parts.path).rstrip("/")
    if parts.scheme != "s3" or {"", ".", ".."} & set(root.split("/")) or {":", "@"} & set(root):
        raise InvalidInputError(_WRONG_URL)
    # Arrow reads these only when it parses a URL itself, and then it takes no timeouts.
    usual = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return root, query.model_dump() | {"endpoint_override": query.endpoint_override or usual}


class _LocalError(Exception):
    """Carries a fault of this machine's disk past the handling of the bucket's."""


class BucketStore(ArtifactStore):
    def __init__(self, url: str, data_folder: Path, cache_bytes: int) -> None:
        super().__init__(data_folder / "drafts")
        self._root, options = _parse(url)
        if options["endpoint_override"]:
            # By default the SDK frames uploads in a way that some servers refuse, or store as sent.
            os.environ.setdefault("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
        # A question must be answered soon. A transfer follows one, and may stall for longer.
        self._bucket, self._transfers = (
            pyarrow.fs.S3FileSystem(
                **options,
                allow_delayed_open=True,  # a small file then takes one request, not three
                connect_timeout=1,
                request_timeout=silent_seconds,
                retry_strategy=pyarrow.fs.AwsDefaultS3RetryStrategy(max_attempts=retries),
            )
            for silent_seconds, retries in ((2, 1), (30, 2))
        )
        self._cache, self._cache_bytes = data_folder / "cache", cache_bytes
        self._cache_prefix = hashlib.sha256(url.encode()).hexdigest()[:12]
        self._failed_at = -float("inf")

    def _ask(self, call: Callable[[], T]) -> T:
        """After a failure the bucket is left alone for a moment, so callers do not queue for it."""
        began = time.monotonic()
        while True:
            tried_at = time.monotonic()
            if tried_at > self._failed_at + _RESTING_SECONDS:
                try:
                    return call()
                except OSError as error:
                    logger.warning("The artifact store failed: %s", error)
                    self._failed_at = time.monotonic()
            if not self.patience:
                raise UnavailableError("The artifact store is not available. Try again shortly.")
            if time.monotonic() > began + self.patience:
                raise ArtifactError(
                    f"The artifact store was not available for {self.patience:.0f} seconds. "
                    "The log has its answers."
                )
            time.sleep(_RESTING_SECONDS)
            self.seconds_waited += time.monotonic() - tried_at

    def publish(self, draft: Path, name: str) -> None:
        with pa.memory_map(str(draft)) as file:
            content = file.read_buffer()
            self._ask(lambda: self._upload(content, f"{self._root}/{name}"))
        draft.unlink(missing_ok=True)
        self._cached(name).unlink(missing_ok=True)

    def _upload(self, content: pa.Buffer, key: str) -> None:
        """Arrow cannot abort an upload. It completes none that has lost a part, but whatever else
        interrupts the writing would leave a short object."""
        self._require_bucket()
        try:
            with self._transfers.open_output_stream(key, compression=None) as stream:
                for start in range(0, len(content), _MOVED_AT_ONCE):
                    stream.write(content[start : start + _MOVED_AT_ONCE])
                    stream.flush()  # or every part would wait in memory
        except (MemoryError, KeyboardInterrupt):
            with suppress(OSError):
                self._bucket.delete_file(key)
            raise

    def _cached(self, name: str) -> Path:
        return self._cache / f"{self._cache_prefix}-{quote(name, safe='')}"

    def at_hand(self, name: str) -> Path | None:
        try:
            os.utime(path := self._cached(name))  # its time is that of its last use
        except FileNotFoundError:
            return None
        return path

    def find(self, name: str) -> Path | None:
        try:
            return self._ask(lambda: self._find(name))
        except _LocalError as error:
            raise ArtifactError(f"The data folder cannot take {name}: {error}.") from error

    def _find(self, name: str) -> Path | None:
        info = self._bucket.get_file_info(f"{self._root}/{name}")
        if not info.is_file:
            self._require_bucket()
            self._cached(name).unlink(missing_ok=True)
            return None
        if path := self.at_hand(name):
            return path
        self._trim(self._cache_bytes - info.size)
        with self._transfers.open_input_file(info.path) as source, self._downloading(name) as write:
            while chunk := source.read_buffer(_MOVED_AT_ONCE):
                write(chunk)
        return self._cached(name)

    @contextmanager
    def _downloading(self, name: str) -> Iterator[Callable[[pa.Buffer], None]]:
        def write(chunk: pa.Buffer) -> None:
            with _locally(), draft.open("ab") as file:
                file.write(chunk)

        draft = self._drafts / os.urandom(16).hex()
        try:
            with _locally():
                for folder in (self._drafts, self._cache):
                    folder.mkdir(mode=0o700, exist_ok=True)
                draft.touch()
            yield write
            with _locally():
                place(draft, self._cached(name))
        finally:
            draft.unlink(missing_ok=True)

    def _require_bucket(self) -> None:
        """Arrow reports a missing bucket as it does a missing file."""
        bucket = self._root.partition("/")[0]
        if self._bucket.get_file_info(bucket).type == pyarrow.fs.FileType.NotFound:
            raise OSError(f"There is no bucket {bucket!r}. Create it.")

    @contextmanager
    def borrow(self, name: str) -> Iterator[Path]:
        with self.draft() as link:
            link.hardlink_to(self.fetch(name))
            yield link

    def files(self, folder: str) -> list[Artifact]:
        everything = pyarrow.fs.FileSelector(
            f"{self._root}/{folder}", allow_not_found=True, recursive=True
        )
        return [
            Artifact(info.path.removeprefix(f"{self._root}/"), info.size, info.mtime.timestamp())
            for info in self._ask(lambda: self._bucket.get_file_info(everything))
            if info.is_file
        ]

    def delete_folder(self, name: str) -> None:
        def delete() -> None:
            self._require_bucket()
            with suppress(FileNotFoundError):
                self._transfers.delete_dir(f"{self._root}/{name}")

        for path in self._cache.glob(f"{self._cached(f'{name}/').name}*"):
            path.unlink(missing_ok=True)
        self._ask(delete)

    def is_reachable(self) -> bool:
        try:
            self._ask(self._require_bucket)
        except UnavailableError:
            return False
        return True

    def tidy_this_machine(self) -> None:
        super().tidy_this_machine()
        self._trim(self._cache_bytes)

    def _trim(self, most_bytes: int) -> None:
        """Least recently used first. Idle files go too, since the originals may have been deleted."""
        cached = sorted(files_under(self._cache), key=lambda file: file.written_at)
        total, now = sum(file.size for file in cached), time.time()
        for file in cached:
            if now - file.written_at > (
                _SECONDS_TO_OPEN if total > most_bytes else ABANDONED_SECONDS
            ):
                (self._cache / file.name).unlink(missing_ok=True)
                total -= file.size


@contextmanager
def _locally() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _LocalError(error.strerror or error) from error
