"""Bringing one plain object in a bucket into agreement with its path's head, without losing anybody's upload."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator
from functools import partial

from workspace.backends.base import META, Missing
from workspace.backends.bucket import Bucket
from workspace.backends.objects import ABSENT, Changed, Object
from workspace.mirror import capture
from workspace.mirror.checkouts import Checkout, Checkouts
from workspace.store.catalog.catalog import Catalog
from workspace.store.content.model import Version
from workspace.store.model import Actor
from workspace.store.store import Store

UPLOADER = "bucket"
"""The author of what someone put into the bucket by other means, since a bucket does not say who."""

_CHUNK_BYTES = 8 * 1024 * 1024


class PlainObjects:
    """Owns the requests that replace and delete a bucket's plain objects.

    Each is conditional on the tag of an object that is known to hold a version. That tag is the checkout's stamp.
    """

    def __init__(self, store: Store, bucket: Bucket, checkouts: Checkouts) -> None:
        self._store, self._bucket, self._objects, self._checkouts = store, bucket, bucket.objects, checkouts
        self.left_alone: set[str] = set()
        """The paths with no version at which an object was left alone."""

    def write(self, path: str, copies: list[str]) -> str | None:
        """Make the object hold the head, and return that one's reference. Raises `Changed` to be called again."""
        head = self._head(path)
        record = self._checkouts.get(path)
        if head and (record is None or record.ref != head.artifact.ref):
            # Usually the object is as we last left it, and one request does. If not, somebody else has been at it.
            expect = record.stamp if record and record.stamp else ABSENT
            with contextlib.suppress(Changed, Missing):
                return self._replace(head, expect)
        try:
            return self._examine_and_write(path, head, record, copies)
        except Missing:  # the object, or the head's blob, was deleted meanwhile
            raise Changed from None

    def _examine_and_write(
        self, path: str, head: Version | None, record: Checkout | None, copies: list[str]
    ) -> str | None:
        found = self._objects.head(path)
        if found is None:
            self._checkouts.forget(path)
            return self._replace(head, ABSENT) if head else None
        held_ref = record.ref if record and record.stamp == found.tag else self._keep(found, copies)
        if held_ref is None:
            self.left_alone.add(path)
            return None
        head = self._head(path)  # there may have been a commit while the object was read
        if head is None:
            self._objects.delete(path, found.tag)
            self._checkouts.forget(path)
            return None
        if held_ref == head.artifact.ref:
            return held_ref
        return self._replace(head, found.tag)

    def _head(self, path: str) -> Version | None:
        return self._store.read_cached(lambda catalog: catalog.head(path))

    def identify(self, listed: Object) -> tuple[Object, str, str | None]:
        """The object as it is now, its SHA-256, and the reference of a version with its bytes.

        The reference is empty for the copy of an erased version, and `None` for what somebody else has put there.
        """
        found = listed if listed.ref else self._objects.head(listed.key)  # a listing does not give the `ref`
        if found is None or found.tag != listed.tag:
            raise Changed
        digest = hashlib.sha256()
        for chunk in self.chunks_of(found):
            digest.update(chunk)
        path, sha256 = found.key, digest.hexdigest()
        if known := self._store.read(lambda catalog: catalog.with_content(path, sha256)):
            self._checkouts.set(path, Checkout(known.ref, found.tag))
            return found, sha256, known.ref
        if self._store.read_cached(partial(_is_gone, found=found)):
            return found, sha256, ""
        return found, sha256, None

    def _keep(self, found: Object, copies: list[str]) -> str | None:
        """What somebody else put there becomes a conflict copy, or is left alone at a path that has no version."""
        _, sha256, known = self.identify(found)
        if known is not None or not self._store.read_cached(lambda catalog: catalog.last(found.key)):
            return known
        copy = capture.keep(self._store, found.key, self.chunks_of(found), Actor(UPLOADER), sha256, None)
        copies.append(copy.path)
        return copy.ref

    def chunks_of(self, found: Object) -> Iterator[bytes]:
        for offset in range(0, found.size, _CHUNK_BYTES):
            yield self._objects.get(found.key, offset, _CHUNK_BYTES, found.tag)

    def _replace(self, head: Version, expect: str) -> str:
        artifact, source = head.artifact, head.content.source
        self._bucket.probe(expect)
        if isinstance(source, list) and len(source) == 1 and artifact.size > _CHUNK_BYTES:
            # The content is one large blob, which the server can copy by itself.
            blob = f"{META}/blobs/{source[0].key}"
            tag = self._objects.copy(blob, artifact.size, artifact.path, expect, artifact.media_type, artifact.ref)
        else:
            chunks = self._store.content.chunks(head)
            tag = self._objects.put(artifact.path, chunks, expect, artifact.media_type, artifact.ref, artifact.size)
        self._checkouts.set(artifact.path, Checkout(artifact.ref, tag))
        return artifact.ref


def _is_gone(catalog: Catalog, found: Object) -> bool:
    erasures = catalog.erasures
    if found.ref and erasures.cause(found.ref):
        return True
    return erasures.covers_copy(found.key, found.modified)
