"""The refusal judge's model: a frozen multilingual encoder, and a head that is trained on it."""
