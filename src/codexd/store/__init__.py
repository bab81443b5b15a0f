"""The daemon's state: one SQLite file with one writer."""

from codexd.store.database import CannotWrite, Store, Table, marks, new_id

__all__ = ["CannotWrite", "Store", "Table", "marks", "new_id"]
