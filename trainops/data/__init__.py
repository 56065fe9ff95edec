"""Reading data files into arrays."""

from trainops.data.read import read_feeds
from trainops.data.sparse import SparseMatrix

__all__ = ["SparseMatrix", "read_feeds"]
