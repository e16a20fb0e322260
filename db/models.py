"""The schema. The models are bound to no database: a `Store` runs each query on its own.

Times are seconds since 1970 on the database's clock.
"""

from enum import StrEnum

from peewee import (
    BigIntegerField,
    BooleanField,
    CompositeKey,
    DoubleField,
    IntegerField,
    Model,
    TextField,
)

from db.fields import ExactText, Json, Number


class Status(StrEnum):
    WAITING = "waiting"  # for another run
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


PENDING = (Status.WAITING, Status.QUEUED, Status.RUNNING)
STOPPED = (Status.FAILED, Status.CANCELLED)  # and can be resumed


class Table(Model):
    class Meta:
        legacy_table_names = False


class Run(Table):
    id = BigIntegerField(primary_key=True)
    kind = TextField()
    settings = Json()
    inputs = Json()  # by setting: the stored copy of a file, or a model's revision
    label = ExactText(default="")
    group = ExactText(default="")
    priority = IntegerField(default=0)
    place = BigIntegerField()  # orders runs of one priority
    status = TextField()
    attempt = IntegerField(default=0)
    deaths = IntegerField(default=0)  # since the last resume point
    worker = TextField(null=True)
    device = TextField(null=True)
    progress = DoubleField(default=0.0)
    phase = ExactText(default="")
    expected_end = DoubleField(null=True)
    summary = Json(default=dict)
    error = ExactText(null=True)
    provenance = Json(default=dict)
    resume = Json(null=True)  # the last resume point: state, summary and the count of each row
    revision = BigIntegerField()  # the workspace's counter when this row last changed
    created = DoubleField()
    started = DoubleField(null=True)
    finished = DoubleField(null=True)


class Dependency(Table):
    run = BigIntegerField()
    needs = BigIntegerField()

    class Meta:
        primary_key = CompositeKey("run", "needs")


class Row(Table):
    """Something that a run recorded. Rows are numbered from 0 in each run and table."""

    run = BigIntegerField()
    number = BigIntegerField()

    class Meta:
        primary_key = CompositeKey("run", "number")


class Metric(Row):
    step = BigIntegerField()
    name = TextField()
    value = Number(null=True)
    n = BigIntegerField(null=True)  # of a rate: how many cases it is over
    dims = Json()


class Sample(Row):
    step = BigIntegerField()
    key = ExactText()  # pairs one prompt across steps and runs
    role = TextField()
    parent = BigIntegerField(null=True)  # a sample's number: ties a copy to its vote
    prompt = ExactText()
    text = ExactText()
    fields = Json()


class TokenTable(Row):
    step = BigIntegerField()
    name = TextField()
    key = ExactText()
    sample = BigIntegerField(null=True)
    positions = Json()


class Artifact(Row):
    step = BigIntegerField()
    name = TextField()
    path = TextField()  # within the run's folder
    bytes = BigIntegerField()
    sha256 = TextField()


class Event(Row):
    time = DoubleField()
    level = TextField()
    message = ExactText()


class Label(Table):
    """What a person made of a sample. The judge's verdict stays in the sample."""

    run = BigIntegerField()
    sample = BigIntegerField()
    label = TextField()
    time = DoubleField()

    class Meta:
        primary_key = CompositeKey("run", "sample")


class Draw(Row):
    """A sample that was drawn at random for review, from those behind a rate."""

    rate = ExactText()
    sample = BigIntegerField()


class Worker(Table):
    id = TextField(primary_key=True)
    host = TextField()
    pid = IntegerField()
    devices = Json()
    note = ExactText(default="")  # why it isn't taking runs, if it isn't
    heartbeat = DoubleField()


class Control(Table):
    """The one row that belongs to the workspace as a whole."""

    id = IntegerField(primary_key=True)
    paused = BooleanField()
    last_run = BigIntegerField()  # so that a deleted run's id is never used again
    revision = BigIntegerField()  # counts changes to runs, so that a screen reads only those


RESULTS: tuple[type[Row], ...] = (Metric, Sample, TokenTable, Artifact)
TABLES: tuple[type[Table], ...] = (Control, Run, Dependency, *RESULTS, Event, Label, Draw, Worker)
