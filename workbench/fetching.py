"""Saying where files went, for someone who is logged in from another machine."""

import getpass
import os
import re
import shlex
import socket
from collections.abc import Sequence
from pathlib import Path


def scp_command(paths: Sequence[Path]) -> str:
    """The command that fetches one file, or the folder of several, when pasted on a laptop."""
    target = Path(os.path.commonpath([path.absolute() for path in paths]))
    # The address and port that SSH came in by are known to work, which the host's name is not.
    came_by = os.environ.get("SSH_CONNECTION", "").split()[2:]
    host, port = came_by if len(came_by) == 2 else (socket.gethostname(), "22")
    remote = re.sub(r"([^\w@%+=:,./-])", r"\\\1", str(target))  # the far side reads a pattern
    source = f"{getpass.getuser()}@{f'[{host}]' if ':' in host else host}:{remote}"
    options = ["-r"] * target.is_dir() + ["-P", port] * (port != "22")
    return shlex.join(["scp", *options, source, "."])
