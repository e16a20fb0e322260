"""GPT-2 against BERT: a detector of generated text, and a generator that learns to pass it."""
