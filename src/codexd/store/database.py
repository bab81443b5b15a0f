"""The connection, typed tables on it, and a place for single facts."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from codexd.protocol.rpc import Code, CodexdError
from codexd.store.schema import MIGRATIONS

T = TypeVar("T")

CannotWrite = (sqlite3.OperationalError, OSError)
"""The errors that a full or read-only disk raises."""

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def new_id(size: int = 8) -> str:
    return os.urandom(size).hex()


def marks(values: Sized) -> str:
    """Write an SQL placeholder for each value."""
    return ", ".join("?" * len(values))


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._on_commit: list[Callable[[], object]] = []
        self.set_aside: Path | None = None
        """Where a damaged database was moved, until someone has told the user."""
        try:
            self._open()
        except sqlite3.DatabaseError as error:
            if not self._recover(error):
                raise

    def _open(self) -> None:
        self._db = sqlite3.connect(self._path, isolation_level=None, timeout=1)
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            message = f"{self._path} was written by a newer codexd. Upgrade codexd."
            raise CodexdError(Code.UNAVAILABLE, message)
        self._db.executescript(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
            "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8000000;"
        )
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            self._db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")

    def _recover(self, error: sqlite3.DatabaseError) -> bool:
        """Keep a damaged file under another name, and start an empty one."""
        if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGED:
            return False
        self.set_aside = Path(f"{self._path}.damaged-{time.time_ns()}")
        for suffix in ("", "-wal", "-shm"):
            if os.path.exists(f"{self._path}{suffix}"):
                os.rename(f"{self._path}{suffix}", f"{self.set_aside}{suffix}")
        self._db.close()
        self._open()
        return True

    def close(self) -> None:
        self._db.close()

    def query(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:
            self._recover(error)
            raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all of it or none. Never await inside: every task shares the connection."""
        if self._db.in_transaction:
            yield
            return
        self.query("BEGIN IMMEDIATE")
        try:
            yield
            self.query("COMMIT")
        except BaseException:
            self._db.rollback()
            self._on_commit.clear()
            raise
        waiting, self._on_commit = self._on_commit, []
        for action in waiting:
            action()

    def after_commit(self, action: Callable[[], object]) -> None:
        """Run an action that cannot be taken back once any open transaction has committed."""
        if self._db.in_transaction:
            self._on_commit.append(action)
        else:
            action()

    def fact(self, key: str, kind: type[T]) -> T | None:
        rows = self.query("SELECT data FROM facts WHERE key = ?", key)
        return msgspec.json.decode(rows[0][0], type=kind) if rows else None

    def facts(self, prefix: str, kind: type[T]) -> dict[str, T]:
        """Read the facts whose key starts with `prefix`, by the rest of the key."""
        sql = "SELECT key, data FROM facts WHERE key >= ? AND key < ?"
        rows = self.query(sql, prefix, prefix + "\U0010ffff")
        return {key[len(prefix) :]: msgspec.json.decode(data, type=kind) for key, data in rows}

    def remember(self, key: str, value: object) -> None:
        """Set a fact, or forget it if `value` is None."""
        if value is None:
            self.query("DELETE FROM facts WHERE key = ?", key)
        else:
            data = msgspec.json.encode(value, enc_hook=str)
            self.query(
                "REPLACE INTO facts (key, at, data) VALUES (?, ?, ?)", key, time.time(), data
            )


class Table(Generic[T]):
    """The structs in one table."""

    def __init__(self, store: Store, name: str, kind: type[T]) -> None:
        self._store, self._name = store, name
        self._decode = msgspec.json.Decoder(kind).decode
        columns = [row[1] for row in store.query(f"PRAGMA table_info({name})")]
        self._columns = [column for column in columns if column != "data"]
        names = ", ".join(f'"{column}"' for column in (*self._columns, "data"))
        self._replace = f"REPLACE INTO {name} ({names}) VALUES ({marks(columns)})"

    def put(self, row: T) -> None:
        data = msgspec.json.encode(row, enc_hook=str)
        values = [*(getattr(row, column) for column in self._columns), data]
        self._store.query(self._replace, *values)

    def get(self, id: str) -> T | None:
        return next(iter(self.where("id = ?", id)), None)

    def where(self, condition: str, *values: object) -> list[T]:
        rows = self._store.query(f"SELECT data FROM {self._name} WHERE {condition}", *values)
        return [self._decode(data) for (data,) in rows]

    def count(self, condition: str, *values: object) -> int:
        sql = f"SELECT count(*) FROM {self._name} WHERE {condition}"
        return int(self._store.query(sql, *values)[0][0])

    def delete(self, condition: str, *values: object) -> None:
        self._store.query(f"DELETE FROM {self._name} WHERE {condition}", *values)
