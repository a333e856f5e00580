"""The log in a bucket, where a segment is one object that is created under the next number."""
