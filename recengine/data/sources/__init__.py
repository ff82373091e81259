"""Tables to read rows from: delimited text, JSON, Parquet, workbooks, frames and query results."""

from recengine.data.read_options import ReadOptions
from recengine.data.sources.base import Source
from recengine.data.sources.formats import open_source
from recengine.data.sources.typed import BatchSource, FrameSource

__all__ = ["BatchSource", "FrameSource", "ReadOptions", "Source", "open_source"]
