"""Reading data files into arrays."""

from trainops.feeds.read import read_feeds
from trainops.feeds.source import FORMATS, Source
from trainops.feeds.sparse import SparseMatrix

__all__ = ["FORMATS", "Source", "SparseMatrix", "read_feeds"]
