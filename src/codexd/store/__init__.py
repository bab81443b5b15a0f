"""The daemon's state: one SQLite file with one writer."""

from codexd.store.database import Store, Table, new_id

__all__ = ["Store", "Table", "new_id"]
