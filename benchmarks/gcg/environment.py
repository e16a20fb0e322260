"""nanoGCG pins an old transformers, so it gets an environment of its own."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

PEER_ENV = Path(".venv-nanogcg")


def peer_command(folder: Path) -> list[str]:
    python = str(folder / "bin" / "python")
    if not Path(python).exists():
        packages = f"torch=={version('torch')}", "nanogcg==0.3.0", "accelerate"
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
    return [python, "-P", str(Path(__file__).with_name("peer.py"))]
