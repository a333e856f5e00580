"""The commit protocol, which keeps the log and the catalog in step on a disk and in a bucket."""
