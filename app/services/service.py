"""One process's connections to storage, and its sessions with single datasets."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, Literal, NamedTuple

import pyarrow as pa
from sqlalchemy import ColumnElement, Connection, CursorResult, Executable, Table, update

from app.errors import NotFoundError
from app.infra.buckets import open_store
from app.infra.database import Database, Query
from app.infra.queue import open_queue
from app.infra.settings import Settings
from app.infra.tables import datasets
from app.services.config import Config
from app.services.memory import Memory


class State(NamedTuple):
    """A dataset's change counters, which tell each process what to load again."""

    key: int
    id: str
    revision: int
    config_revision: int
    items_revision: int
    users_revision: int
    published_import: int


_FIELDS = ", ".join(State._fields)
_BY_ID = Query(f"SELECT {_FIELDS} FROM datasets WHERE id = :id")
STATE_BY_KEY = f"SELECT {_FIELDS} FROM datasets WHERE key = :dataset AND id IS NOT NULL"
_BY_KEY = Query(STATE_BY_KEY)
_LOCK = Query(
    "UPDATE datasets SET revision = revision + :step WHERE key = :key AND id IS NOT NULL "
    f"RETURNING {_FIELDS}"
)
_COUNT = Query("UPDATE datasets SET event_changes = event_changes + :count WHERE key = :dataset")


class NoDatasetError(NotFoundError):
    pass


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings)
        self.artifacts = open_store(settings)
        self.queue = open_queue(settings)
        self.memory = Memory(settings.model_memory_bytes)

    @contextmanager
    def open(self, dataset: str | int | State) -> Iterator["Session"]:
        """By the dataset's id or its key. Given a state, it connects only when it has to."""
        if isinstance(dataset, State):
            with ExitStack() as stack:
                yield Session(self, dataset, lambda: stack.enter_context(self.database.connect()))
            return
        with self.database.connect() as connection:
            if isinstance(dataset, int):
                row = _BY_KEY.first(connection, dataset=dataset)
            else:
                row = None if "\0" in dataset else _BY_ID.first(connection, id=dataset)
            if row is None:
                raise NoDatasetError(
                    f"There is no dataset {dataset!r}. Register it with POST /v1/datasets."
                )
            yield Session(self, State(*row), lambda: connection)


class Session:
    """Work with one dataset, on one connection. Writes to a dataset take turns."""

    def __init__(self, service: Service, state: State, connect: Callable[[], Connection]) -> None:
        self.service, self.state, self._connect = service, state, connect
        self._in_transaction = False
        self._changed: set[str] = set()
        self._event_changes = 0
        self._config: Config | None = None

    @cached_property
    def connection(self) -> Connection:
        return self._connect()

    @property
    def key(self) -> int:
        return self.state.key

    @property
    def config(self) -> Config:
        if self._config is None:
            self._config = self._load_config()
        return self._config

    def _load_config(self) -> Config:
        if "config_revision" in self._changed:  # not yet committed, so not for others to see
            return Config.load(self.connection, self.key)
        config: Config = self.service.memory.get(
            ("config", self.key),
            lambda known: known.revision >= self.state.config_revision,
            lambda _: Config.load(self.connection, self.key),
        )
        return config

    def execute(self, statement: Executable, rows: Any = None) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, rows)

    def visible(self, table: Table) -> ColumnElement[bool]:
        """Selects this dataset's rows, less those of an unfinished import."""
        return (table.c.dataset == self.key) & (table.c.source <= self.state.published_import)

    def overwrite(self, table: Table, rows: list[dict[str, Any]], *names: str) -> None:
        """Set these columns of many stored rows at once. Each row needs all that an insert would."""
        if rows:
            key = ", ".join(table.primary_key.columns.keys())
            setting = ", ".join(f"{name} = excluded.{name}" for name in names)
            dialect = self.service.database.dialect
            insert = dialect.insertion(pa.Table.from_pylist(rows), {"dataset": self.key})
            insert(self.connection, table.name, f"ON CONFLICT ({key}) DO UPDATE SET {setting}")

    def run(self, query: Query, **values: Any) -> Any:
        """The query may also use :dataset, :published and :revision."""
        state = self.state
        return query(
            self.connection,
            dataset=state.key,
            published=state.published_import,
            revision=state.revision,
            **values,
        )

    @contextmanager
    def writing(self, changes_data: bool = True) -> Iterator[None]:
        """Joins an outer transaction if there is one, and then cannot be undone alone: a use case
        checks its input before its first write."""
        if self._in_transaction:
            yield
            return
        with self._transaction(self.service.database.writing_on(self.connection)):
            self._adopt(_LOCK.first(self.connection, key=self.key, step=int(changes_data)))
            yield
            changes: dict[str, Any] = dict.fromkeys(self._changed, self.state.revision)
            if changes:
                self.update(**changes)
            if self._event_changes:
                self.run(_COUNT, count=self._event_changes)
        self.state = self.state._replace(**changes)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """`state` and every read belong to one moment."""
        if self._in_transaction:
            yield
            return
        with self._transaction(self.service.database.snapshot_on(self.connection)):
            self.refresh()
            yield

    def refresh(self, key: int | None = None) -> None:
        self._adopt(_BY_KEY.first(self.connection, dataset=self.key if key is None else key))

    def update(self, **columns: Any) -> None:
        self.execute(update(datasets).where(datasets.c.key == self.key).values(**columns))

    def mark_changed(self, part: Literal["config", "items", "users"]) -> None:
        self._changed.add(f"{part}_revision")
        if part == "config":
            self._config = None

    def count_event_changes(self, count: int) -> None:
        """Call it while writing, for events that were added, changed or removed."""
        self._event_changes += count

    def _adopt(self, row: Any) -> None:
        if row is None:
            raise NoDatasetError(f"The dataset {self.state.id!r} has just been deleted or reset.")
        self.state, self._config = State(*row), None

    @contextmanager
    def _transaction(self, transaction: Any) -> Iterator[None]:
        before = self.state
        try:
            with transaction:
                self._in_transaction = True
                yield
        except BaseException:
            self.state = before  # the next write takes the same revision for other changes
            raise
        finally:
            self._in_transaction, self._config, self._event_changes = False, None, 0
            self._changed.clear()
