import anyio
import pytest

from codexd.daemon import housekeeping
from codexd.protocol.status import Review
from codexd.store import Store, Table, database

DAY = 24 * 3600


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "state.db")
    yield store
    store.close()


def review(id, at):
    return Review(id=id, project="p", at=at, files=[], outcome="clean")


def test_a_transaction_is_all_or_nothing(store):
    with pytest.raises(ZeroDivisionError), store.transaction():
        store.remember("a", 1)
        store.remember("b", 1 / 0)
    assert store.fact("a", int) is None


def test_a_later_version_migrates_and_keeps_the_data(tmp_path, store, monkeypatch):
    Table(store, "reviews", Review).put(review("a", 1))
    later = [*database.MIGRATIONS, "CREATE TABLE added (id TEXT)"]
    monkeypatch.setattr(database, "MIGRATIONS", later)
    migrated = Store(tmp_path / "state.db")
    assert Table(migrated, "reviews", Review).get("a") == review("a", 1)
    assert migrated.query("SELECT * FROM added") == []
    migrated.close()


def test_old_and_surplus_rows_go_but_dismissals_stay(store):
    now, reviews = 1000 * DAY, Table(store, "reviews", Review)
    reviews.put(review("old", now - 401 * DAY))
    reviews.put(review("recent", now - 399 * DAY))
    for status in ("dismissed", "fixed"):
        store.query("INSERT INTO findings (id, status, created) VALUES (?, ?, 0)", status, status)
    for number in range(250):
        store.query("INSERT INTO notices (id, at) VALUES (?, ?)", number, now - number)
    anyio.run(housekeeping.prune, store, now)
    assert [row.id for row in reviews.where("1")] == ["recent"]
    assert store.query("SELECT id FROM findings") == [("dismissed",)]
    assert store.query("SELECT count(*), min(at) FROM notices") == [(200, now - 199)]


def test_a_table_takes_writes_after_a_migration_adds_a_column(tmp_path, store, monkeypatch):
    later = [*database.MIGRATIONS, "ALTER TABLE reviews ADD COLUMN seconds REAL"]
    monkeypatch.setattr(database, "MIGRATIONS", later)
    migrated = Store(tmp_path / "state.db")
    Table(migrated, "reviews", Review).put(review("a", 1))
    assert Table(migrated, "reviews", Review).where("seconds = 0") == [review("a", 1)]
    migrated.close()


def test_what_follows_a_commit_does_not_follow_a_rollback(store):
    published = []
    with pytest.raises(ZeroDivisionError), store.transaction():
        store.after_commit(lambda: published.append("lost"))
        store.remember("b", 1 / 0)
    with store.transaction():
        store.after_commit(lambda: published.append("kept"))
        assert published == []
    assert published == ["kept"]
