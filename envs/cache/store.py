"""The cache's file: SQLite, with its rollback journal, so that processes on several nodes can share it."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

from apex.core import Cost, InputError, Round
from apex.core.episode import rounds_from
from apex.core.errors import require
from apex.core.plan import question_key

FORMAT = 1
_APPLICATION = int.from_bytes(b"APXC")
_WAIT_SECONDS = 120
_TABLE = """create table entries (
    number integer primary key autoincrement, scope text, key text, writer text, entry text, unique (scope, key)
)"""


@dataclass(frozen=True)
class Entry:
    """A cached answer, with the searches and the cost that produced it."""

    question: str
    answer: str
    rounds: tuple[Round, ...]
    cost: Cost


class Store:
    """A table of entries by scope and question. A scope names all that an answer depends on besides its passages."""

    def __init__(self, path: Path, writer: str) -> None:
        self._path, self._writer = path, writer
        with self._transaction("immediate") as database:
            if not database.execute("select 1 from sqlite_master").fetchone():
                database.execute(_TABLE)
                database.execute(f"pragma application_id = {_APPLICATION}")
                database.execute(f"pragma user_version = {FORMAT}")
            (kind,), (found,) = (database.execute(f"pragma {p}").fetchone() for p in ("application_id", "user_version"))
        require(kind == _APPLICATION, f"cache.path={path}: is a database of something else; give another file")
        require(found == FORMAT, f"{path}: has format {found}, and this version reads {FORMAT}; upgrade apex-searcher")

    def get(self, scope: str, keys: Iterable[str]) -> dict[str, Entry]:
        """Return the entries that the scope has for these question keys."""
        query = "select entry from entries where scope = ? and key = ?"
        with self._transaction() as database:
            rows = {key: database.execute(query, (scope, json.dumps(key))).fetchone() for key in dict.fromkeys(keys)}
            return {key: _entry(row[0]) for key, row in rows.items() if row}

    def questions(self, scope: str, after: int) -> list[tuple[int, str]]:
        """Return the number and the question of each entry that was written after the entry numbered `after`."""
        query = "select number, entry from entries where scope = ? and number > ? order by number"
        with self._transaction() as database:
            return [(number, _entry(text).question) for number, text in database.execute(query, (scope, after))]

    def put(self, scope: str, entries: Iterable[Entry]) -> None:
        """Add entries. If a question already has one, the first is kept."""
        rows = [(scope, json.dumps(question_key(e.question)), self._writer, json.dumps(astuple(e))) for e in entries]
        with self._transaction("immediate") as database:
            database.executemany("insert or ignore into entries (scope, key, writer, entry) values (?, ?, ?, ?)", rows)

    def drop(self, scope: str, keys: Iterable[str]) -> None:
        """Delete the entries for these question keys."""
        with self._transaction("immediate") as database:
            database.executemany(
                "delete from entries where scope = ? and key = ?", [(scope, json.dumps(k)) for k in keys]
            )

    def drop_own(self) -> None:
        """Delete every entry that this writer wrote."""
        with self._transaction("immediate") as database:
            database.execute("delete from entries where writer = ?", (self._writer,))

    @contextmanager
    def _transaction(self, kind: str = "deferred") -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, _WAIT_SECONDS, isolation_level=None)) as database:
                database.execute(f"begin {kind}")
                yield database
                database.execute("commit")
        except (sqlite3.OperationalError, OSError) as error:
            raise InputError(f"cache.path={self._path}: cannot be used ({error}); give another file") from error
        except (sqlite3.DatabaseError, ValueError, TypeError) as error:
            raise InputError(f"cache.path={self._path}: is damaged, or is no cache; give another file") from error


def _entry(text: str) -> Entry:
    question, answer, rounds, cost = json.loads(text)
    return Entry(question, answer, rounds_from(rounds), Cost(*cost))
