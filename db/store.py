"""A connection to one workspace's database, brought up to the current schema."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peewee import Database, OperationalError, PostgresqlDatabase, SqliteDatabase, chunked

from db.migrations import STEPS
from db.models import Table

Record = dict[str, Any]

# SQLite keeps its default rollback journal, since WAL corrupts on network file systems.
PRAGMAS = {"synchronous": "full", "foreign_keys": 1}
BUSY_SECONDS = 600  # a backup or a large delete makes writers wait, and must not fail them
# Without these, a Postgres server that has gone silent is waited for for hours.
NETWORK_LIMITS: Record = {"connect_timeout": 10, "keepalives_idle": 20, "tcp_user_timeout": 30_000}
WRITE_LOCK = 0x776F726B  # any number: names our advisory lock in Postgres


class StorageError(Exception):
    """The database can't be used, or refuses a change. The message is for the user."""


class Store:
    """Runs queries. Every result is read whole, since a half-read cursor blocks other writers."""

    def __init__(self, where: Path | str) -> None:
        """`where` is a SQLite file, or a Postgres URL."""
        self.shared = isinstance(where, str)
        self.database: Database = (
            _postgres(where)
            if isinstance(where, str)
            else SqliteDatabase(str(where), pragmas=PRAGMAS, timeout=BUSY_SECONDS)
        )
        if self._version() < len(STEPS):
            self._migrate()

    def close(self) -> None:
        """Close this thread's connection. The next query opens another."""
        self.database.close()

    @contextmanager
    def write(self) -> Iterator[None]:
        """A transaction. Writers take turns on both databases, so what one reads stays true."""
        if self.database.in_transaction():
            yield
            return
        self._connected().execute_sql("SELECT 1")
        try:
            with self.database.atomic(**({} if self.shared else {"lock_type": "IMMEDIATE"})):
                if self.shared:
                    self.database.execute_sql(f"SELECT pg_advisory_xact_lock({WRITE_LOCK})")
                yield
        except OperationalError as error:
            # SQLite rolls back by itself on a full disk. Peewee's ROLLBACK then hides that cause.
            failure = error.__context__ and error.__context__.__context__
            if failure and "no transaction is active" in str(error):
                raise failure from failure.__cause__
            raise

    def _connected(self) -> Database:
        """Peewee keeps a connection that Postgres has dropped, and fails on it for ever."""
        if self.shared and not self.database.in_transaction() and self.database.connection().closed:
            self.database.close()
        return self.database

    def now(self) -> float:
        """One clock for all hosts."""
        if not self.shared:
            return time.time()
        cursor = self._connected().execute_sql("SELECT extract(epoch FROM clock_timestamp())")
        return float(cursor.fetchone()[0])

    def all(self, query: Any) -> list[Record]:
        return list(query.dicts().execute(self._connected()))

    def first(self, query: Any) -> Record | None:
        return next(iter(self.all(query.limit(1))), None)

    def column(self, query: Any) -> list[Any]:
        return [row[0] for row in query.tuples().execute(self._connected())]

    def change(self, query: Any) -> int:
        """Run an UPDATE or DELETE, and count the rows."""
        return int(query.execute(self.database))

    def insert(self, table: type[Table], rows: Sequence[Record]) -> None:
        for batch in chunked(rows, 40):  # older SQLite allows 999 values a statement
            self.database.execute(table.insert_many(batch))

    def _version(self) -> int:
        if not self.database.table_exists("schema_version"):
            return 0
        ((version,),) = self.database.execute_sql("SELECT version FROM schema_version").fetchall()
        if version > len(STEPS):
            self.close()
            raise StorageError(
                f"this workspace has schema version {version}, from a newer release; "
                f"this one reads up to {len(STEPS)}. Upgrade adversarial-workbench"
            )
        return int(version)

    def _migrate(self) -> None:
        with self.write():
            version = self._version()  # another process may have got here first
            if version == 0:
                self.database.execute_sql("CREATE TABLE schema_version (version INTEGER NOT NULL)")
                self.database.execute_sql("INSERT INTO schema_version VALUES (0)")
            for step in STEPS[version:]:
                step(self.database)
            self.database.execute_sql(f"UPDATE schema_version SET version = {len(STEPS)}")


def _postgres(url: str) -> Database:
    try:
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict
    except ImportError:
        raise StorageError("Postgres needs the postgres extra: pip install '.[postgres]'") from None
    try:
        given: Record = conninfo_to_dict(url)
    except ProgrammingError:
        # The driver's own message quotes the URL, password and all.
        raise StorageError("the database URL is not a valid Postgres URL") from None
    # A host that dies in a transaction must not keep the write lock from the others.
    options = f"{given.pop('options', '')} -c idle_in_transaction_session_timeout=30s"
    if "dbname" not in given:
        raise StorageError("the database URL names no database")
    return PostgresqlDatabase(
        given.pop("dbname"), prefer_psycopg3=True, options=options, **(NETWORK_LIMITS | given)
    )
