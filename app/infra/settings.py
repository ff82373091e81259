"""Settings, read from `RECENGINE_*` environment variables."""

import os
import secrets
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from filelock import FileLock
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from recengine.errors import InvalidInputError, describe_fields

_PREFIX = "RECENGINE_"
_LIKENESS = 0.85


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("recengine"))
    api_key: SecretStr | None = None
    database_url: SecretStr | None = None
    redis_url: SecretStr | None = None
    artifact_url: str | None = None
    cache_bytes: Annotated[int, Field(ge=0)] = 10 << 30
    model_memory_bytes: Annotated[int, Field(ge=0)] | None = None
    kept_models: Annotated[int, Field(ge=1)] = 20
    image_hosts: Annotated[list[str], NoDecode] = []
    webhook_hosts: Annotated[list[str], NoDecode] = []
    automatic_jobs: bool = True
    image_model: str | None = None
    max_upload_bytes: Annotated[int, Field(gt=0)] = 10 << 30
    max_queued_jobs: Annotated[int, Field(gt=0)] = 1000
    max_job_bytes: Annotated[int, Field(gt=0)] | None = None
    public_rate: Annotated[float, Field(gt=0)] = 1000
    lease_seconds: Annotated[float, Field(ge=1)] = 20
    drain_seconds: Annotated[int, Field(ge=0)] = 0
    stop_seconds: Annotated[int, Field(ge=1)] = 5
    log_format: Literal["json", "text"] | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("image_hosts", "webhook_hosts", mode="before")
    @classmethod
    def _split_hosts(cls, hosts: Any) -> Any:
        return hosts.replace(",", " ").split() if isinstance(hosts, str) else hosts

    @field_validator("data_dir")
    @classmethod
    def _make_absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()

    @classmethod
    def from_environment(cls) -> Self:
        cls._refuse_misspellings()
        try:
            return cls()
        except ValidationError as error:
            faults = [{**e, "loc": [f"{_PREFIX}{e['loc'][0]}".upper()]} for e in error.errors()]
            raise InvalidInputError(describe_fields(faults)) from None

    @classmethod
    def _refuse_misspellings(cls) -> None:
        """Or a host would quietly run on a database of its own. Other unknown names pass, since
        Kubernetes adds some for each service whose name starts as these do."""
        known = [*map(str.upper, cls.model_fields), "NEW_DATABASE_URL"]
        for variable in os.environ:
            name = variable.upper().removeprefix(_PREFIX)
            meant = name != variable.upper() and get_close_matches(name, known, 1, _LIKENESS)
            if meant and name not in known:
                raise InvalidInputError(
                    f"There is no setting {variable}. Did you mean {_PREFIX}{meant[0]}?"
                )

    def folder(self) -> Path:
        """The data folder, created for its owner alone if it is missing."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.data_dir

    def resolve_api_key(self) -> str:
        """The configured key, or else one that is generated once and kept in the data folder."""
        if self.api_key:
            return self.api_key.get_secret_value()
        if self.redis_url:
            raise InvalidInputError(
                "Set RECENGINE_API_KEY: with RECENGINE_REDIS_URL, every host needs the same key."
            )
        return self.generated_secret("api-key")

    def generated_secret(self, name: str) -> str:
        """Made on first use, and kept in the data folder under this name."""
        path = self.folder() / name
        with FileLock(path.with_suffix(".lock")):
            path.touch(mode=0o600)
            if not path.read_text().strip():
                path.write_text(secrets.token_urlsafe(32) + "\n")
            return path.read_text().strip()
