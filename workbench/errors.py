"""Turning the errors of the database and of files into `WorkbenchError`."""

from collections.abc import Iterator
from contextlib import contextmanager

from peewee import PeeweeException

from db.store import StorageError
from jobs.errors import WorkbenchError, cause
from jobs.runtime.secrets import redact


@contextmanager
def one_error() -> Iterator[None]:
    """So that callers have one kind of error to catch."""
    try:
        yield
    except StorageError as error:
        raise WorkbenchError(str(error)) from None
    except (PeeweeException, OSError) as error:
        raise WorkbenchError(redact(cause(error))) from error
