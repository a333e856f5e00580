"""Previews, slices, diffs and queries of content, each cut to a size that a model can read."""
