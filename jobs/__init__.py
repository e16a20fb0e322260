"""What runs: the queue, the experiments and the model code that they share."""

import os
import sys

__version__ = "0.3.0"

# Some model mirrors ask for a timeout of decades. Opening a connection overflows past 24 days.
_MAX_HUB_TIMEOUT = 2_000_000
for _name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
    if (_given := os.environ.get(_name, "")).isdecimal() and int(_given) > _MAX_HUB_TIMEOUT:
        os.environ[_name] = str(_MAX_HUB_TIMEOUT)
        if _constants := sys.modules.get("huggingface_hub.constants"):  # it has read them already
            setattr(_constants, _name, _MAX_HUB_TIMEOUT)
