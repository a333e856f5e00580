"""Review, undo and the past: what agents changed, and taking it out again."""
