import csv
import io

import pytest

from recengine.data.catalogue import CatalogueOptions, read_catalogue
from recengine.data.sources import open_source


@pytest.fixture
def read(tmp_path):
    def read(text, entity="item", declared={}, **options):  # noqa: B006
        path = tmp_path / "upload"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_catalogue(open_source(path, CatalogueOptions.parse(options)), entity, declared)

    return read


@pytest.fixture
def read_column(read):
    """The report's entry and the values, for a CSV file with one property."""

    def read_column(name, cells, **options):
        text = io.StringIO()
        csv.writer(text).writerows([("id", name), *enumerate(cells)])
        catalogue = read(text.getvalue(), **options)
        [entry] = catalogue.report["properties"]
        return entry, catalogue.properties.columns[entry["name"]].to_pylist()

    return read_column
