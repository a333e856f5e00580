"""The bytes of versions: inline in the log or in blobs, with their checks and their cache."""
