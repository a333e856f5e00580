"""Erasing, pruning, checking and mending: the work that spans the log, the folder and the caches."""
