"""Bringing one plain object in a bucket into agreement with its path's head, without losing anybody's upload."""

from __future__ import annotations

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
"""Signs what someone put into the bucket by other means, since a bucket does not say who."""

_PIECE_BYTES = 8 * 1024 * 1024


class PlainObjects:
    """A checkout's stamp is the tag of an object that is known to hold a version."""

    def __init__(self, store: Store, bucket: Bucket, checkouts: Checkouts) -> None:
        self._store, self._bucket, self._objects, self._checkouts = store, bucket, bucket.objects, checkouts
        self.spared: set[str] = set()
        """The paths with no version at which an object was left alone."""

    def write(self, path: str, copies: list[str]) -> str | None:
        """Make the object hold the head, and return that one's reference. Raises `Changed` to be called again."""
        head, record = self._head(path), self._checkouts.get(path)
        try:
            if head and not (record and record.ref == head.artifact.ref):
                try:
                    return self._replace(head, (record and record.stamp) or ABSENT)
                except (Changed, Missing):
                    pass
            found = self._objects.head(path)
            if found is None:
                self._checkouts.forget(path)
                return head and self._replace(head, ABSENT)
            holds = record.ref if record and record.stamp == found.tag else self._keep(found, copies)
            if holds is None:
                self.spared.add(path)
                return None
            if (head := self._head(path)) is None:
                self._objects.delete(path, found.tag)
                self._checkouts.forget(path)
                return None
            return holds if holds == head.artifact.ref else self._replace(head, found.tag)
        except Missing:
            raise Changed from None

    def _head(self, path: str) -> Version | None:
        return self._store.read_cached(lambda catalog: catalog.head(path))

    def identify(self, listed: Object) -> tuple[Object, str, str | None]:
        """The object as it is now, its SHA-256, and the reference of a version with its bytes.

        That is empty for the copy of a version that is gone, and `None` for what somebody else has put there.
        """
        found, digest = self._objects.head(listed.key) if not listed.ref else listed, hashlib.sha256()
        if found is None or found.tag != listed.tag:
            raise Changed
        for piece in self.pieces(found):
            digest.update(piece)
        path, sha256 = found.key, digest.hexdigest()
        if known := self._store.read(lambda catalog: catalog.with_content(path, sha256)):
            self._checkouts.set(path, Checkout(known.ref, found.tag))
            return found, sha256, known.ref
        return found, sha256, "" if self._store.read_cached(partial(_is_gone, found=found)) else None

    def _keep(self, found: Object, copies: list[str]) -> str | None:
        """What somebody else put there becomes a conflict copy, or is left alone at a path that has no version."""
        _, sha256, known = self.identify(found)
        if known is not None or not self._store.read_cached(lambda catalog: catalog.last(found.key)):
            return known
        copy = capture.keep(self._store, found.key, self.pieces(found), Actor(UPLOADER), sha256, None)
        copies.append(copy.path)
        return copy.ref

    def pieces(self, found: Object) -> Iterator[bytes]:
        for offset in range(0, found.size, _PIECE_BYTES):
            yield self._objects.get(found.key, offset, _PIECE_BYTES, found.tag)

    def _replace(self, head: Version, expect: str) -> str:
        artifact, source = head.artifact, head.content.source
        self._bucket.probe(expect)
        if isinstance(source, list) and len(source) == 1 and artifact.size > _PIECE_BYTES:
            blob = f"{META}/blobs/{source[0].key}"
            tag = self._objects.copy(blob, artifact.size, artifact.path, expect, artifact.media_type, artifact.ref)
        else:
            chunks = self._store.content.chunks(head)
            tag = self._objects.put(artifact.path, chunks, expect, artifact.media_type, artifact.ref)
        self._checkouts.set(artifact.path, Checkout(artifact.ref, tag))
        return artifact.ref


def _is_gone(catalog: Catalog, found: Object) -> bool:
    erasures = catalog.erasures
    return bool(found.ref and erasures.cause(found.ref)) or erasures.covers_copy(found.key, found.modified)
