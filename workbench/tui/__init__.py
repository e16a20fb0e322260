"""The Textual app."""

import os

# A key's answer may take two frames. Textual reads this when it is imported, and draws none idly.
os.environ.setdefault("TEXTUAL_FPS", "240")
