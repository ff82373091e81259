"""The database schema. Every change here needs a migration in `migrations/versions`.

Users and items have dense integer keys within their dataset, which are never reused. A row whose
`source` is above its dataset's `published_import` belongs to an unfinished import, and is invisible.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Computed,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    text,
)

LIVE = 0
"""The `source` of rows that came through the API, not from a file."""

USERS_A_BLOCK = 2048  # part of the stored schema

metadata = MetaData()


def _pending_index(table: str) -> Index:
    pending = text("pending IS NOT NULL")
    return Index(f"{table}_pending", "dataset", sqlite_where=pending, postgresql_where=pending)


datasets = Table(
    "datasets",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("id", Text),  # null once deleted, until the janitor has removed its data
    Column("private_token", Text, nullable=False),
    Column("public_token", Text, nullable=False),
    Column("settings", JSON, nullable=False),
    Column("promotions", JSON, nullable=False),  # model ids; the last one is active
    Column("created_at", Double, nullable=False),
    # Every write raises `revision`. The next three say which write last changed each part.
    Column("revision", BigInteger, nullable=False, default=0),
    Column("config_revision", BigInteger, nullable=False, default=0),
    Column("items_revision", BigInteger, nullable=False, default=0),
    Column("users_revision", BigInteger, nullable=False, default=0),
    Column("published_import", Integer, nullable=False, default=0),
    Column("staging", Boolean, nullable=False, default=False),  # has an unfinished import's rows
    Column("embedded_revision", BigInteger, nullable=False, default=0),
    # How many events have ever been added, changed or removed.
    Column("event_changes", BigInteger, nullable=False, server_default="0"),
    Index("datasets_by_id", "id", unique=True),
    sqlite_autoincrement=True,
)


def _entities(name: str) -> Table:
    return Table(
        name,
        metadata,
        Column("dataset", Integer, primary_key=True),
        Column("key", Integer, primary_key=True),
        Column("id", Text),  # null once deleted, which is how other processes learn of it
        Column("properties", Text, nullable=False),  # a JSON object
        Column("pending", Text),  # the properties that the unfinished import will publish
        Column("source", Integer, nullable=False),
        Column("revision", BigInteger, nullable=False),
        Column("successor", Integer),  # the key that a deleted one was merged into
        Index(f"{name}_by_id", "dataset", "id", unique=True),
        Index(f"{name}_by_revision", "dataset", "revision"),
        _pending_index(name),
    )


users = _entities("users")
items = _entities("items")

properties = Table(
    "properties",
    metadata,
    Column("dataset", Integer, primary_key=True),
    Column("entity", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("type", Text, nullable=False),
    Column("details", JSON, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("dataset", Integer, primary_key=True),
    Column("user_key", Integer, primary_key=True),
    Column("time", BigInteger, primary_key=True),  # microseconds since 1970, or -1
    Column("item_key", Integer, primary_key=True),
    Column("kind", SmallInteger, primary_key=True),
    Column("value", Double, nullable=False),
    Column("pending", Double),  # the value that the unfinished import will publish
    Column("source", Integer, nullable=False),
    Column("session", Text),
    Column("details", Text),  # a JSON object
    # Imports arrive in users' order. Indexed by item alone, each chunk would touch the whole index.
    Column("user_block", Integer, Computed(f"user_key / {USERS_A_BLOCK}", persisted=True)),
    Index("events_by_item", "dataset", "user_block", "item_key", "user_key"),
    _pending_index("events"),
    sqlite_with_rowid=False,
)

# The other sources that hold an event, one of which takes over if the event's own is undone.
repeats = Table(
    "repeats",
    metadata,
    *(Column(part.name, part.type, primary_key=True) for part in events.primary_key),
    Column("source", Integer, primary_key=True),
    Column("value", Double, nullable=False),
    Column("session", Text),
    Column("details", Text),
    sqlite_with_rowid=False,
)

# A row for each item or user that an import gave properties, changed or not.
property_changes = Table(
    "property_changes",
    metadata,
    Column("dataset", Integer, primary_key=True),
    Column("key", Integer, primary_key=True),
    Column("entity", Text, primary_key=True),
    Column("source", Integer, primary_key=True),
    Column("replaced", Text, nullable=False),  # a JSON object: the earlier value of what changed
    Column("offered", Text),  # a JSON object, if the import only filled missing values
    sqlite_with_rowid=False,
)

imports = Table(
    "imports",
    metadata,
    Column("dataset", Integer, primary_key=True),
    Column("source", Integer, primary_key=True),  # as in its rows
    Column("job", Text, nullable=False),
    Column("status", Text, nullable=False),  # stored; then undoing and undone, or settled
    Column("created_at", Double, nullable=False),
    Column("effects", JSON, nullable=False),  # on the dataset's configuration
    Column("undone", JSON, nullable=False),  # counts so far
    # Where the next refresh of a database source goes on.
    Column("feed", Text),
    Column("bookmark", JSON(none_as_null=True)),
    Column("seen", LargeBinary),
)

sources = Table(
    "sources",
    metadata,
    Column("dataset", Integer, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("definition", JSON, nullable=False),
    Column("password", Text),
)

image_vectors = Table(
    "image_vectors",
    metadata,
    Column("dataset", Integer, primary_key=True),
    Column("item_key", Integer, primary_key=True),
    Column("property", Text, primary_key=True),
    Column("network", Text, primary_key=True),
    Column("digest", Text, nullable=False),  # of the URLs
    Column("vector", LargeBinary),  # little-endian float32; null for a broken image
)

scenarios = Table(
    "scenarios",
    metadata,
    Column("dataset", Integer, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("definition", JSON, nullable=False),
)

impressions = Table(
    "impressions",
    metadata,
    Column("dataset", Integer, primary_key=True),
    Column("id", Text, primary_key=True),  # a UUID that starts with its time
    Column("user_key", Integer),
    Column("entity", Text, nullable=False),  # what was shown: "item" or "user"
    Column("time", Double, nullable=False),  # of the latest page
    Column("next_calls", Integer, nullable=False),
    Column("request", Text, nullable=False),  # JSON
    Column("shown", Text, nullable=False),  # a JSON array of keys
    Index("impressions_by_user", "dataset", "user_key", "time"),
    sqlite_with_rowid=False,
)

jobs = Table(
    "jobs",
    metadata,
    Column("number", Integer, primary_key=True),  # the order of submission
    Column("id", Text, nullable=False),
    Column("dataset", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("request", JSON, nullable=False),
    Column("status", Text, nullable=False),
    Column("progress", Double, nullable=False, default=0),
    Column("result", JSON(none_as_null=True)),
    Column("error", Text),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("lease", Text),
    Column("lease_ends_at", Double),  # by the database's clock
    Column("machine", Text),
    Column("crashes", Integer, nullable=False, default=0),
    Column("seconds_spent", Double, nullable=False, default=0),
    Column("activity", JSON(none_as_null=True)),  # what it is doing, for those who follow it
    Column("hands_wanted", Integer),  # how many other workers its search could use
    Column("request_id", Text),  # of the HTTP request that submitted it, for its log lines
    Column("trigger", Text),  # why the service submitted it by itself, if it did
    Column("changes_seen", BigInteger),  # the dataset's `event_changes` when it read the data
    Index("jobs_by_id", "id", unique=True),
    Index("jobs_by_status", "status"),
    Index("jobs_by_dataset", "dataset", "number"),
    Index("jobs_by_kind", "dataset", "kind", "status", "number"),
    sqlite_autoincrement=True,
)

trials = Table(
    "trials",
    metadata,
    Column("job", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("dataset", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("record", JSON, nullable=False),
    Column("crashes", Integer, nullable=False, default=0),
    Column("hand", Text),  # the token of the hand that it was given to, if any
    Column("task", JSON(none_as_null=True)),  # what that hand is to run
)

# Workers that run trials of another worker's job.
hands = Table(
    "hands",
    metadata,
    Column("token", Text, primary_key=True),
    Column("dataset", Integer, nullable=False),
    Column("job", Text, nullable=False),
    Column("machine", Text, nullable=False),
    Column("slots", Integer, nullable=False),  # how many trials it can hold; 0 until it is ready
    Column("joined_at", Double, nullable=False),
    Column("lease_ends_at", Double, nullable=False),  # by the database's clock
)

models = Table(
    "models",
    metadata,
    Column("id", Text, primary_key=True),
    Column("dataset", Integer, nullable=False),
    Column("job", Text, nullable=False),
    Column("algorithm", Text, nullable=False),
    Column("params", JSON, nullable=False),
    Column("metrics", JSON, nullable=False),
    Column("revision", BigInteger, nullable=False),  # of the data that it was trained on
    Column("image_model", Text),  # the network that embedded its images, if it uses any
    Column("created_at", Double, nullable=False),
    Column("evaluation", JSON(none_as_null=True)),  # intervals, comparisons and segments
    Column("promotion", JSON(none_as_null=True)),  # whether its job made it active, and why
    Index("models_by_dataset", "dataset"),
)

freshness = Table(
    "freshness",
    metadata,
    Column("dataset", Integer, primary_key=True, autoincrement=False),
    Column("policy", JSON, nullable=False),
    # When a person last promoted or rolled back, and the dataset's `event_changes` then.
    Column("chosen_at", Double),
    Column("chosen_changes", BigInteger),
)

experiments = Table(
    "experiments",
    metadata,
    Column("dataset", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("id", Text),  # null once deleted, until the janitor has removed its rows
    Column("definition", JSON, nullable=False),
    Column("salt", Text, nullable=False),
    Column("totals", JSON, nullable=False),  # for each group, sums over its participants
    Column("started_at", Double, nullable=False),
    Column("stopped_at", Double),
)

participants = Table(
    "participants",
    metadata,
    Column("dataset", Integer, primary_key=True),
    Column("user_key", Integer, primary_key=True),
    Column("experiment", Integer, primary_key=True),
    Column("unit", Integer, primary_key=True),  # the user's key before any merge
    Column("arm", SmallInteger, nullable=False),  # the group's place in the definition
    Column("lists", BigInteger, nullable=False),
    Column("clicks", BigInteger, nullable=False),
    Column("conversions", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# The lists that have been counted as clicked or converted.
responses = Table(
    "responses",
    metadata,
    Column("dataset", Integer, primary_key=True),
    Column("user_key", Integer, primary_key=True),
    Column("experiment", Integer, primary_key=True),
    Column("recomm_id", Text, primary_key=True),
    Column("outcome", Text, primary_key=True),  # "clicks" or "conversions"
    sqlite_with_rowid=False,
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("dataset", Integer, primary_key=True, autoincrement=False),
    Column("url", Text, nullable=False),
    Column("secret", Text, nullable=False),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("dataset", Integer, primary_key=True),
    Column("job", Text, primary_key=True),
    Column("status", Text, nullable=False),  # pending, delivered or failed
    Column("attempts", Integer, nullable=False),
    Column("error", Text),
    Column("created_at", Double, nullable=False),
    Column("due_at", Double),  # of the next attempt, by the database's clock
    Index("deliveries_by_time", "due_at"),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("digest", Text, primary_key=True),  # of a dashboard's cookie, keyed with the API key
    Column("expires_at", Double, nullable=False),
    info={"is_transient": True},
)
