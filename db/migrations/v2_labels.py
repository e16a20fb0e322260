"""Version 2: people's labels, and the random draws that say which of them count."""

from peewee import Database

RUN = "run BIGINT NOT NULL REFERENCES run (id) ON DELETE CASCADE"

SCHEMA = f"""
CREATE TABLE label (
    {RUN}, sample BIGINT NOT NULL, label TEXT NOT NULL, time DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (run, sample));

CREATE TABLE draw (
    {RUN}, number BIGINT NOT NULL, rate TEXT NOT NULL, sample BIGINT NOT NULL,
    PRIMARY KEY (run, number))
"""


def upgrade(database: Database) -> None:
    for statement in SCHEMA.split(";"):
        database.execute_sql(statement.strip())
