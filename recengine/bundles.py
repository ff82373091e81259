"""The file format of models and dataset snapshots: versioned JSON and arrays, never pickle.

A bundle is an Arrow IPC file with one row. Each column is one array, and the JSON document is in the
schema's metadata. Reading maps the file, so processes that open the same bundle share its memory.
"""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from recengine.errors import InvalidInputError

FORMAT_VERSION = 1

_DOCUMENT_KEY = b"recengine"
_ARRAY_KEY = "$array"


def write_bundle(path: Path, kind: str, content: Mapping[str, Any]) -> None:
    """Store a JSON-like tree whose leaves may also be NumPy or Arrow arrays."""
    columns: list[pa.Array] = []

    def store_array(array: Any) -> dict[str, Any]:
        reference: dict[str, Any] = {_ARRAY_KEY: len(columns)}
        if isinstance(array, np.ndarray):
            reference |= {"shape": array.shape, "dtype": array.dtype.str}
            array = pa.array(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        columns.append(pa.LargeListArray.from_arrays([0, len(array)], array))
        return reference

    document = {"kind": kind, "version": FORMAT_VERSION, "content": content}
    metadata = {_DOCUMENT_KEY: json.dumps(document, default=store_array, allow_nan=False)}
    table = pa.table(columns, names=[str(n) for n in range(len(columns))], metadata=metadata)
    # Writing in place would crash whoever has the old file mapped, and could leave half a file.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, path.name)
        with pa.OSFile(str(draft), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)
        draft.replace(path)


def read_bundle(path: Path, kind: str) -> dict[str, Any]:
    try:
        table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        text = (table.schema.metadata or {})[_DOCUMENT_KEY]
    except (pa.ArrowInvalid, KeyError):
        raise InvalidInputError(f"{path.name} is damaged, or is not a recengine {kind}.") from None

    def load_array(node: dict[str, Any]) -> Any:
        if _ARRAY_KEY not in node:
            return node
        array = table.column(node[_ARRAY_KEY]).chunk(0).values
        if "shape" not in node:
            return array
        return array.to_numpy().view(node["dtype"]).reshape(node["shape"])

    document = json.loads(text, object_hook=load_array)
    if document["kind"] != kind:
        raise InvalidInputError(f"{path.name} holds a {document['kind']}, not a {kind}.")
    if document["version"] > FORMAT_VERSION:
        raise InvalidInputError(
            f"{path.name} has format version {document['version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade recengine."
        )
    content: dict[str, Any] = document["content"]
    return content
