"""Tables as people save them: lines -> rows (`rows`, `dialect`) -> a `Table` (`layout`) -> arrays."""

from trainops.data.table.read import read_table

__all__ = ["read_table"]
