"""Database sources: a PostgreSQL table or query that a dataset imports from."""

import hashlib
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_core import to_json
from sqlalchemy import Row, delete, insert, select

from app.errors import NotFoundError
from app.infra import remote_postgres, sealing
from app.infra.remote_postgres import Address, Selection
from app.infra.settings import Settings
from app.infra.tables import sources
from app.services import entities, import_records, jobs
from app.services.service import Session
from app.services.uploads import ImportKind, ImportRequest
from recengine.errors import InvalidInputError
from recengine.options import Options

_Text = Annotated[str, Field(min_length=1, max_length=100_000, pattern=r"^[^\x00]*$")]


class Reading(Options):
    """What to read. Give `table` or `query`."""

    table: _Text | None = None
    """As in SQL: `orders`, `shop.orders` or `"Orders"`. A view will do."""
    query: _Text | None = None
    """One SELECT statement."""
    kind: ImportKind = "interactions"
    refresh_column: _Text | None = None
    """A time, or a number that only grows. Without it, every refresh reads all the rows."""
    options: dict[str, Any] = {}
    """Those of a file's import, such as `userColumn`."""

    @field_validator("query")
    @classmethod
    def _check_query(cls, query: str | None) -> str | None:
        query = query and query.rstrip("; \t\r\n")
        if ";" in (query or ""):  # a second statement could end the read-only transaction
            raise ValueError("Give one statement. Write a semicolon in text as chr(59)")
        return query

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("Give either table or query")
        self.request.read_options()
        return self

    @property
    def request(self) -> ImportRequest:
        return ImportRequest(kind=self.kind, options=self.options)

    @property
    def selection(self) -> Selection:
        return Selection(self.table, self.query, self.refresh_column)


class SourceDefinition(Reading):
    url: SecretStr
    """postgresql://user:password@host:5432/database, with options such as `?sslmode=require`."""
    password: SecretStr | None = None
    """Instead of one in `url`, where it would need percent-encoding."""


class Source(NamedTuple):
    name: str
    url: str
    sealed_password: str | None
    reading: Reading

    def address(self, settings: Settings) -> Address:
        if self.sealed_password is None:
            return Address(self.url)
        if (password := sealing.unseal(settings, self.sealed_password)) is None:
            raise InvalidInputError(
                "The source's password was encrypted with another key: RECENGINE_API_KEY has "
                "changed or differs between hosts, or the data came from a backup. PUT the source "
                "again with its password, and it goes on where it was."
            )
        return Address(self.url, password)

    @property
    def feed(self) -> str:
        """Differs whenever other rows may be meant, so that a changed source is read afresh."""
        return hashlib.sha256(to_json([self.name, self.url, self.reading])).hexdigest()


def put(session: Session, name: str, definition: SourceDefinition) -> None:
    """The caller must hold the API key: a source makes the service connect to any host."""
    if not entities.is_valid_id(name):
        raise InvalidInputError(f"A source's name must be {entities.ID_RULE}.")
    password = definition.password.get_secret_value() if definition.password else None
    address = Address.parse(definition.url.get_secret_value(), password)
    remote_postgres.check(address, definition.selection)
    public = definition.model_dump(exclude={"url", "password"}) | {"url": address.url}
    own, settings = {"dataset": session.key, "id": name}, session.service.settings
    sealed = sealing.seal(settings, address.password) if address.password else None
    with session.writing(changes_data=False):
        session.execute(delete(sources).filter_by(**own))
        session.execute(insert(sources).values(definition=public, password=sealed, **own))


def find(session: Session, name: str) -> Source:
    own = select(sources).filter_by(dataset=session.key, id=name)
    row = None if "\0" in name else session.execute(own).first()
    if row is None:
        raise NotFoundError(
            f"The dataset has no source {name!r}. "
            f"GET /v1/datasets/{session.state.id}/sources lists them."
        )
    return _parsed(row)


def _parsed(row: Row[Any]) -> Source:
    definition = dict(row.definition)
    return Source(row.id, definition.pop("url"), row.password, Reading.parse(definition))


def describe(session: Session, name: str) -> dict[str, Any]:
    return _described(session, find(session, name))


def list_all(session: Session) -> list[dict[str, Any]]:
    rows = session.execute(select(sources).filter_by(dataset=session.key).order_by("id")).all()
    return [_described(session, _parsed(row)) for row in rows]


def _described(session: Session, source: Source) -> dict[str, Any]:
    place = import_records.last_place(session, source.feed)
    read = {"readUpTo": place.bookmark["time"] if place else None}
    return {"name": source.name, "url": source.url} | source.reading.model_dump() | read


def remove(session: Session, name: str) -> None:
    """What it imported stays."""
    with session.writing(changes_data=False):
        find(session, name)
        session.execute(delete(sources).filter_by(dataset=session.key, id=name))


def submit_refresh(session: Session, name: str, full: bool = False) -> str:
    kind = find(session, name).reading.kind
    return jobs.add(session, "import", {"kind": kind, "source": name, "full": full})
