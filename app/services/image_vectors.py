"""The stored embeddings of items' images, which models see as vector properties."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json
from sqlalchemy import delete, insert, select, update

from app.infra.tables import datasets, image_vectors, items, models
from app.services import jobs
from app.services.entities import in_chunks
from app.services.service import Service, Session
from recengine.arrays import Array
from recengine.data.properties import ARROW_TYPES, Properties, PropertyType

_FLOAT = np.dtype("<f4")


def image_names(types: Mapping[str, PropertyType]) -> list[str]:
    return [name for name, type_ in types.items() if type_ in ("image", "imageList")]


def _as_list(urls: str | list[str] | None) -> list[str]:
    return [urls] if isinstance(urls, str) else urls or []


def _digest(urls: list[str]) -> str:
    return hashlib.sha256(to_json(urls)).hexdigest()


@dataclass(frozen=True)
class ImageVectors:
    """One image property, as one network sees it."""

    name: str
    network: str

    def _scope(self, session: Session) -> dict[str, Any]:
        return {"dataset": session.key, "property": self.name, "network": self.network}

    def _rows(self, session: Session, keys: Array, *columns: Any) -> Iterator[Any]:
        own = select(image_vectors.c.item_key, *columns).filter_by(**self._scope(session))
        for some in in_chunks(keys.tolist()):
            yield from session.execute(own.where(image_vectors.c.item_key.in_(some)))

    def outdated(self, session: Session, since: int, retry_broken: bool) -> dict[int, list[str]]:
        """The URLs of each item that changed after that revision, and has no vector for them."""
        changed = select(items.c.key, items.c.properties).where(
            session.visible(items), items.c.revision > since
        )
        urls = {
            key: _as_list(from_json(text).get(self.name)) for key, text in session.execute(changed)
        }
        columns = image_vectors.c.digest, image_vectors.c.vector.is_not(None)
        stored = {
            key: digest if has_vector or not retry_broken else "broken"
            for key, digest, has_vector in self._rows(session, np.array(list(urls)), *columns)
        }
        return {
            key: own for key, own in urls.items() if stored.get(key, _digest([])) != _digest(own)
        }

    def read(self, session: Session, keys: Array) -> pa.Array:
        stored = {
            key: data for key, data in self._rows(session, keys, image_vectors.c.vector) if data
        }
        vectors = [np.frombuffer(stored[k], _FLOAT) if k in stored else None for k in keys.tolist()]
        return pa.array(vectors, ARROW_TYPES["vector"])

    def store(
        self, session: Session, embedded: Mapping[int, tuple[list[str], Array | None]]
    ) -> None:
        """Call it while writing. Each item has its URLs, and a vector if any was usable."""
        chosen = items.c.dataset == session.key, items.c.key.in_(embedded), items.c.id.is_not(None)
        touching = update(items).where(*chosen).values(revision=session.state.revision)
        alive = session.execute(touching.returning(items.c.key)).scalars().all()
        scope = self._scope(session)
        session.execute(
            delete(image_vectors).filter_by(**scope).where(image_vectors.c.item_key.in_(alive))
        )
        rows = []
        for key in alive:
            urls, vector = embedded[key]
            data = None if vector is None else vector.astype(_FLOAT).tobytes()
            rows.append(scope | {"item_key": key, "digest": _digest(urls), "vector": data})
        if rows:
            session.execute(insert(image_vectors), rows)
            session.mark_changed("items")


def with_embeddings(
    session: Session, network: str | None, properties: Properties, keys: Array
) -> Properties:
    """`properties` has a row for each of the keys. Each image property gains a vector beside it."""
    if network is None:
        return properties
    # No declared property has a space in its name.
    columns = {
        f"{name} embedding": ImageVectors(name, network).read(session, keys)
        for name in image_names(properties.types)
    }
    types: dict[str, PropertyType] = dict.fromkeys(columns, "vector")
    return Properties(len(properties), properties.types | types, properties.columns | columns)


def submit_due_embeddings(service: Service) -> None:
    """A job for each dataset that has new images, if a model in use looks at them."""
    changed = (
        select(datasets.c.key, datasets.c.embedded_revision, models.c.id, models.c.image_model)
        .join(models, models.c.dataset == datasets.c.key)
        .where(datasets.c.id.is_not(None), datasets.c.items_revision > datasets.c.embedded_revision)
        .where(models.c.image_model.is_not(None))
    )
    with service.database.connect() as connection:
        rows = connection.execute(changed).all()
    for dataset, since in {(row.key, row.embedded_revision) for row in rows}:
        with service.open(dataset) as session:
            _submit_if_due(session, since, {row.id: row.image_model for row in rows})


def _submit_if_due(session: Session, since: int, network_of: Mapping[str, str]) -> None:
    if jobs.has_unfinished(session, "embedding"):
        return
    config, seen = session.config, session.state
    in_use = config.models_in_use
    networks = sorted({network for model, network in network_of.items() if model in in_use})
    is_due = any(
        ImageVectors(name, network).outdated(session, since, retry_broken=False)
        for network in networks
        for name in image_names(config.types["item"])
    )
    with session.writing(changes_data=False):
        # A promotion or an import since then has asked for every item to be looked at again.
        now = session.state
        if (now.config_revision, now.published_import) == (
            seen.config_revision,
            seen.published_import,
        ):
            session.update(embedded_revision=seen.items_revision)
            if is_due and not jobs.has_unfinished(session, "embedding"):
                jobs.record(session, "embedding", {"networks": networks, "since": since})
