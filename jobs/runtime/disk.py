"""Space that is kept in reserve, so that a full disk can still be written down as the cause."""

import errno
import os

from jobs.files import atomic_write
from jobs.runtime.home import Home

RESERVE_BYTES = 2**20
FULL = "the disk is full: free some space, then resume this run"

# SQLite and torch report a full disk in words of their own.
_SIGNS = ("disk is full", "No space left on device", "Disk quota exceeded", "unexpected pos")


def is_full(error: BaseException | None) -> bool:
    """Looks at the errors behind this one too: a failed rollback hides the failed write."""
    while error is not None:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return True
        if any(sign in str(error) for sign in _SIGNS):
            return True
        error = error.__cause__ or error.__context__
    return False


def hold_reserve(home: Home) -> bool:
    """Whether the reserve is in place. It is taken only where as much again is left over."""
    reserve = home.local / "reserve"
    try:
        if not reserve.exists():
            atomic_write(reserve, lambda path: path.write_bytes(os.urandom(2 * RESERVE_BYTES)))
            os.truncate(reserve, RESERVE_BYTES)
    except OSError as error:
        if not is_full(error):
            raise
        return False
    return True


def release_reserve(home: Home) -> None:
    (home.local / "reserve").unlink(missing_ok=True)
