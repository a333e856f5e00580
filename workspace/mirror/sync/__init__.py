"""Finding what people added, changed, moved and deleted, in a folder or among a bucket's plain objects."""
