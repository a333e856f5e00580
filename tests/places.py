"""A folder in a bucket that tests can use as they use a `Path`."""

import os

from workspace.mirror import bucket


class Place:
    def __init__(self, client, bucket, key):
        self.client, self.bucket, self.key = client, bucket, key

    def __truediv__(self, name):
        return Place(self.client, self.bucket, f"{self.key}/{name}")

    def __fspath__(self):
        return f"s3://{self.bucket}/{self.key}"

    __str__ = __fspath__

    @property
    def name(self):
        return self.key.rpartition("/")[2]

    def read_bytes(self):
        bucket.flush_all()
        return self.client.get_object(Bucket=self.bucket, Key=self.key)["Body"].read()

    def read_text(self):
        return self.read_bytes().decode()

    def write_bytes(self, data):
        bucket.flush_all()
        self.client.put_object(Bucket=self.bucket, Key=self.key, Body=data)

    def write_text(self, text):
        self.write_bytes(text.encode())

    def unlink(self):
        bucket.flush_all()
        self.client.delete_object(Bucket=self.bucket, Key=self.key)

    def exists(self):
        return any(key == self.key or key.startswith(f"{self.key}/") for key in self._keys(self.key))

    def iterdir(self):
        names = {key[len(self.key) + 1 :].partition("/")[0] for key in self._keys(f"{self.key}/")}
        return (self / name for name in sorted(names))

    def files(self):
        return [Place(self.client, self.bucket, key) for key in self._keys(f"{self.key}/")]

    def _keys(self, prefix):
        bucket.flush_all()
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
        return [found["Key"] for page in pages for found in page.get("Contents", ())]


def names(folder):
    return sorted(entry.name for entry in folder.iterdir())


def files(folder):
    """Every file beneath a `Path` or a `Place`, by its name from there."""
    found = folder.files() if isinstance(folder, Place) else [path for path in folder.rglob("*") if path.is_file()]
    return {str(file)[len(str(folder)) + 1 :].replace(os.sep, "/"): file for file in found}
