"""Bounded looks at content, made for a model to read."""
