"""Drawing one panel of a shaped chart as lines of text."""
