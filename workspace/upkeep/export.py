"""Handing a folder over: as a workspace of its own, or as a zip of the latest files. Nothing else goes along."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from workspace.backends.base import Storage
from workspace.backends.location import is_within, open_storage
from workspace.backends.system import rename_new
from workspace.errors import InvalidInput, NotFound, from_os_error
from workspace.operations.scoped_store import ScopedStore
from workspace.store import paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.scoped import ScopedCatalog
from workspace.store.content.model import USUAL_MODE, Version, as_fields, base_fields
from workspace.store.content.store import ContentStore
from workspace.store.copying import Copy
from workspace.store.ids import token
from workspace.store.model import Artifact, Event
from workspace.store.paths import Address
from workspace.store.selections import Selection
from workspace.upkeep.destination import Destination

MANIFEST = f"{paths.RECORDS}/manifest.json"

_PAGE = 1000


def export(
    access: ScopedStore,
    destination: str | os.PathLike[str],
    options: object,
    write_files: Callable[[str], None] | None = None,
) -> str:
    """Export all that the scope shows. Returns where it went.

    `write_files` is called with the location of a new workspace, to write its plain files. Until it has returned,
    the export counts as unfinished, and the same export may be run again.
    """
    files = access.list(Selection())
    if not files:
        raise NotFound("There are no files in that folder.", "list the workspace to see its folders.")
    if access.mirror.captures:
        for artifact in files:
            access.head(artifact.path)  # which captures a person's edit
    text = os.fspath(destination) if isinstance(destination, str | os.PathLike) else None
    if text is None or (is_zip(text) and "://" in text):
        raise InvalidInput("The destination is a new folder, a URL, or a local zip file.", "name one such as acme.zip.")
    if text.lower().endswith((".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z")):
        raise InvalidInput("The only kind of archive that is written is zip.", "name one such as acme.zip.")
    if is_zip(text):
        file = os.path.realpath(os.path.expanduser(text))
        _as_zip(access, file)
        return file
    storage = open_storage(text, options)
    if is_within(storage.location, access.store.storage.location):
        raise InvalidInput(f"{storage.location} is inside this workspace.", "name a place outside it.")
    place = Destination(storage, f"export {access.store.salt} {access.present_scope().user_id} {access.scope.folder}")
    place.clear()
    _as_workspace(access, storage, place)
    if write_files:
        write_files(storage.location)
    place.finish()
    return storage.location


def is_zip(location: str) -> bool:
    return location.lower().endswith(".zip")


def _as_zip(access: ScopedStore, file: str) -> None:
    def latest(catalog: Catalog) -> tuple[list[Version], list[dict[str, Any]]]:
        scoped = access.as_seen(catalog, access.present_scope())
        heads = scoped.by_seqs(artifact.seq for artifact in scoped.select(Selection()))
        return heads, [_manifest(scoped, head.artifact) for head in heads]

    heads, manifests = access.store.snapshot(latest)
    draft = f"{file}.{token(8)}.tmp"
    try:
        with zipfile.ZipFile(draft, "x", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
            for head in heads:
                with archive.open(_zip_entry(head), "w") as member:
                    member.writelines(access.content.chunks(head))
            archive.writestr(MANIFEST, orjson.dumps(manifests, option=orjson.OPT_INDENT_2))
        rename_new(draft, file)
    except FileExistsError:
        raise InvalidInput(f"{file} exists.", "name a new file.") from None
    except OSError as error:
        raise from_os_error(error, f"write {file}") from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _zip_entry(head: Version) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(head.artifact.path, head.artifact.created.astimezone().timetuple()[:6])
    entry.compress_type = zipfile.ZIP_DEFLATED
    entry.file_size = head.content.size
    entry.external_attr = (stat.S_IFREG | head.mode & 0o755) << 16
    return entry


def _manifest(catalog: ScopedCatalog, artifact: Artifact) -> dict[str, Any]:
    fields = {name: value for name, value in vars(artifact).items() if name != "seq"}
    return {**fields, "parents": [ref for ref in artifact.parents if catalog.by_ref(ref)]}


def _as_workspace(access: ScopedStore, destination: Storage, place: Destination) -> None:
    copy = Copy(access.store.storage, destination)
    place.begin()
    content = access.content.uncached()
    copied: set[str] = set()
    pruned_until = access.store.read(lambda catalog: catalog.timeline.last_loss())
    last_incomplete = 0
    # Changes of one agent in one millisecond stay one commit, so that no transaction is split.
    for (moment, agent), events in itertools.groupby(_file_events(access), lambda one: (one[0].time, one[0].agent)):
        changes = [_change(content, copy, event, version, copied) for event, version in events]
        time = round(moment.timestamp() * 1000)
        if any(changes):
            copy.add({"id": token(16), "time": time, "agent": agent, "changes": list(filter(None, changes))})
        if pruned_until is not None and time < pruned_until:
            last_incomplete = copy.seq
    if pruned_until is not None:
        _note_pruning(copy, access, [0, last_incomplete + 1, 0, pruned_until])
    place.seal(copy.seq)
    copy.finish()


def _change(
    content: ContentStore, copy: Copy, event: Event, version: Version, copied: set[str]
) -> dict[str, Any] | None:
    artifact = version.artifact
    if event.kind != "delete":
        change = _put(content, copy, version, copied)
        copied.add(artifact.ref)
    elif artifact.ref in copied:
        change = {"op": "delete", "path": artifact.path, "ref": artifact.ref}
        if artifact.user_id:
            change["user_id"] = artifact.user_id
    else:
        return None
    if event.label:
        change["label"] = event.label
    return change


def _note_pruning(copy: Copy, access: ScopedStore, lost: list[int]) -> None:
    """The copy has no more of the past than its source, and must refuse the same points."""
    changes = [
        {"op": "erase", "cause": "pruned", "salt": token(16), "lost": [lost]},
        {"op": "erased", "erasure": copy.seq + 1},
    ]
    copy.add(
        {"id": token(16), "time": int(access.now() * 1000), "agent": access.acting.who().agent, "changes": changes}
    )


def _file_events(access: ScopedStore) -> Iterator[tuple[Event, Version]]:
    """The scope's writes and deletions up to one moment, each with its version."""
    end = access.last_seq()
    after = 0
    while after < end:
        page = access.events(after, "", _PAGE, all_records=True)
        after = page.reached
        for event in page.events:
            if event.artifact and event.seq <= end:
                version = access.find(Address(event.artifact.ref), fresh=False)
                if version:  # or it was erased meanwhile
                    yield event, version


def _put(store: ContentStore, copy: Copy, version: Version, copied: set[str]) -> dict[str, Any]:
    artifact, content = version.artifact, version.content
    if content.base and content.base not in copied:  # what is outside the folder must not go along
        content = copy.upload(store.chunks(version))
    elif content.blobs or content.base:
        store.check(version)  # damage must not be handed over as good
    if not content.blobs:
        content = content.with_piece(store.inline_piece(version._replace(content=content)))
    parents = [ref for ref in artifact.parents if ref in copied]
    optional = {
        "description": artifact.description,
        "tags": artifact.tags,
        "metadata": artifact.metadata,
        "user_id": artifact.user_id,
        "parents": parents,
        "cause": version.cause if parents or version.cause in ("edit", "append") else None,
        "base": base_fields(content),
        "mode": None if version.mode == USUAL_MODE else f"{version.mode:o}",
    }
    return {
        "op": "put",
        "ref": artifact.ref,
        **as_fields(content.piece),
        "path": artifact.path,
        "version": artifact.version,
        "size": artifact.size,
        "sha256": artifact.sha256,
        "media_type": artifact.media_type,
        **{name: value for name, value in optional.items() if value},
    }
