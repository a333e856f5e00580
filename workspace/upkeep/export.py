"""Handing a folder over: as a workspace of its own, or as a zip of the latest files. Nothing else goes along."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import orjson

from workspace.backends.base import Storage
from workspace.backends.location import open_storage
from workspace.backends.system import rename_new
from workspace.errors import InvalidInput, NotFound, from_os_error
from workspace.operations.reading import Reader
from workspace.store import paths
from workspace.store.catalog import listing
from workspace.store.catalog.catalog import Catalog
from workspace.store.content import model as content
from workspace.store.content.model import Version
from workspace.store.copying import Copy
from workspace.store.ids import token
from workspace.store.model import Actor, Artifact
from workspace.store.store import Store

MANIFEST = f"{paths.RECORDS}/manifest.json"

_PAGE = 1000


def export(reader: Reader, destination: str | os.PathLike[str], options: object) -> str:
    """`reader` is that of the room to export. Returns where it went."""
    store, actor = reader.store, reader.acting.who()
    for head in reader.select(reader.selection("")) if reader.folder.captures else ():
        reader.folder.before_read(head.path, head)
    if not store.read(lambda catalog: listing.select(catalog, listing.Selection("", actor.user_id, limit=1))):
        raise NotFound("There are no files in that folder.", "name a folder; `workspace list` shows them.")
    if not isinstance(destination, str | os.PathLike) or (is_zip(text := os.fspath(destination)) and "://" in text):
        raise InvalidInput("The destination is a new folder, a URL, or a local zip file.", "name one such as acme.zip.")
    if text.lower().endswith((".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z")):
        raise InvalidInput("The only kind of archive that is written is zip.", "name one such as acme.zip.")
    storage = None if is_zip(text) else open_storage(text, options)
    location = storage.location if storage else os.path.realpath(os.path.expanduser(text))
    if storage and f"{location}/".startswith(f"{store.storage.location}/"):
        raise InvalidInput(f"{location} is inside this workspace.", "name a place outside it.")
    _as_workspace(store, actor, storage) if storage else _as_zip(store, actor, location)
    return location


def is_zip(location: str) -> bool:
    return location.lower().endswith(".zip")


def _as_zip(store: Store, actor: Actor, file: str) -> None:
    heads = store.snapshot(
        lambda c: c.by_seqs([one.seq for one in listing.select(c, listing.Selection("", actor.user_id))])
    )
    draft, refs = f"{file}.{token(8)}.tmp", {head.artifact.ref for head in heads}
    try:
        with zipfile.ZipFile(draft, "x", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
            for head in heads:
                entry = zipfile.ZipInfo(head.artifact.path, head.artifact.created.astimezone().timetuple()[:6])
                entry.compress_type, entry.file_size, entry.external_attr = (
                    zipfile.ZIP_DEFLATED,
                    head.content.size,
                    0o100644 << 16,
                )
                with archive.open(entry, "w") as member:
                    member.writelines(store.content.chunks(head))
            manifests = [_seen(store, actor, head.artifact, refs) for head in heads]
            archive.writestr(
                MANIFEST, orjson.dumps([_without_seq(one) for one in manifests], option=orjson.OPT_INDENT_2)
            )
        rename_new(draft, file)
    except FileExistsError:
        raise InvalidInput(f"{file} exists.", "name a new file.") from None
    except OSError as error:
        raise from_os_error(error, f"write {file}") from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _as_workspace(store: Store, actor: Actor, destination: Storage) -> None:
    copy = Copy(store.storage, destination)
    copied: set[str] = set()
    for agent, time, change in _changes(store, actor):
        if isinstance(change, Version):
            copied.add(change.artifact.ref)
            change = _put(store, change, copied)
        if change["ref"] in copied:
            copy.add({"id": token(16), "time": time, "agent": agent, "changes": [change]})
    copy.finish()


def _changes(store: Store, actor: Actor) -> Iterator[tuple[str, int, Any]]:
    """The room's versions and deletions, up to one moment."""
    end, after, scope = store.read(Catalog.last_seq), 0, store.room.scope
    while rows := store.whole.read_cached(
        partial(Catalog.file_changes, prefix=scope, after=after, end=end, limit=_PAGE)
    ):
        for fields in rows:
            after, path = fields["seq"], store.room.to_local(fields["path"])
            if path and actor.sees(owner := fields.get("user_id")):
                deletion = {"op": "delete", "path": path, "ref": fields["ref"], **({"user_id": owner} if owner else {})}
                change = deletion if fields["op"] == "delete" else store.read_cached(partial(_by_seq, seq=after))
                yield from [(fields["agent"], fields["time"], change)] * bool(change)


def _by_seq(catalog: Catalog, seq: int) -> Version | None:
    return catalog.by_seq(seq)


def _put(store: Store, version: Version, copied: set[str]) -> dict[str, Any]:
    artifact, source = version.artifact, version.content.source
    if isinstance(source, list):
        store.content.uncached().check(version)  # damage must not be handed over as good
    held = content.as_fields(source if isinstance(source, list) else store.content.read(version))
    parents = [ref for ref in artifact.parents if ref in copied]
    put = {"op": "put", "ref": artifact.ref, **held, "path": artifact.path, "version": artifact.version}
    put.update(size=artifact.size, sha256=artifact.sha256, media_type=artifact.media_type)
    optional = {name: getattr(artifact, name) for name in ("description", "tags", "metadata", "user_id")}
    optional.update(parents=parents, cause=version.cause if parents or version.cause == "edit" else None)
    return {**put, **{name: value for name, value in optional.items() if value}}


def _seen(store: Store, actor: Actor, artifact: Artifact, known: set[str]) -> Artifact:
    def is_visible(catalog: Catalog, ref: str) -> bool:
        return (parent := catalog.by_ref(ref)) is not None and actor.sees(parent.artifact.user_id)

    parents = (ref for ref in artifact.parents if ref in known or store.read_cached(partial(is_visible, ref=ref)))
    return dataclasses.replace(artifact, parents=tuple(parents))


def _without_seq(artifact: Artifact) -> dict[str, Any]:
    return {name: value for name, value in vars(artifact).items() if name != "seq"}
