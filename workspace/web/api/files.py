"""/api/v1/files, for any HTTP client: read, list, write, append and delete."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from starlette.requests import Request

from workspace.access import Access
from workspace.errors import Conflict, InvalidInput
from workspace.operations import reading, writing
from workspace.remote import wire
from workspace.remote.protocol import Context
from workspace.store import media, paths
from workspace.store.commits import Change
from workspace.store.ids import REF
from workspace.store.paths import Address
from workspace.web.api import arguments, calls
from workspace.web.api.body import Body

METHODS = ("GET", "HEAD", "PUT", "POST", "DELETE")

_PRECONDITIONS = ("if-match", "if-none-match", "if-unmodified-since")
_LISTED = 1000
_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")


class Download(NamedTuple):
    status: int
    headers: dict[str, str]
    first: bytes
    """It is read before anything is sent, so that damage to it is an error like any other."""
    rest: Iterator[bytes] | None


def serve(bearer: calls.Bearer, request: Request, target: str, body: Body) -> bytes | Download:
    options = request.query_params
    is_reading = request.method in ("GET", "HEAD")
    known = ("after", "limit", "glob") if is_reading else ("if_version", "lease", "label", "description")
    for name in options:
        if name not in known:
            raise InvalidInput(f"There is no parameter {paths.shown(name)} here.", f"there are {', '.join(known)}.")
    access, actor = calls.narrowed(
        bearer, Context(label=options.get("label", ""), leases=tuple(options.getlist("lease")))
    )
    target = arguments.target(target)
    if is_reading and (not target or target.endswith("/")):
        limit = _number(options, "limit")
        wanted = reading.selection(
            access,
            target,
            glob=options.get("glob"),
            after=arguments.target(options["after"]) if "after" in options else None,
            limit=_LISTED if limit is None else limit,
        )
        return wire.encode({"result": access.list(wanted, fresh=False)})
    if is_reading:
        return _download(access, target, request)
    if_version = _expected_version(access, target, request)
    change: Change
    if request.method == "DELETE":
        change = writing.delete(access, target, if_version)
    else:
        # A check ahead of the upload would refuse the repeat of a request for what the first one did.
        access.require_writable()
        if request.method == "POST":
            change = writing.append(access, target, body.chunks(), if_version)
        else:
            described = {"description": options.get("description"), "media_type": _media_type(request)}
            change = writing.put(access, target, body.chunks(), if_version, None, **described)
    return wire.encode({"result": writing.commit_one(access, actor, change)})


def _expected_version(access: Access, target: str, request: Request) -> int | None:
    """A precondition is never passed over: one that cannot be checked is refused."""
    expected = _number(request.query_params, "if_version")
    headers = {name: request.headers[name] for name in _PRECONDITIONS if name in request.headers}
    if not headers:
        return expected
    if expected is None and headers == {"if-none-match": "*"}:
        return 0
    if expected is not None or headers.keys() != {"if-match"} or not REF.fullmatch(headers["if-match"].strip('"')):
        hint = "give one of if_version, If-Match with one ETag, and If-None-Match: *."
        raise InvalidInput("That precondition cannot be checked.", hint)
    path = access.paths.writable(target)
    named = access.find(Address(headers["if-match"].strip('"')), fresh=False)
    if named is None or named.artifact.path != path:
        raise Conflict(f"That ETag is of no version of {path}.", "read the file again.", path=path)
    return named.artifact.version


def _number(options: Mapping[str, str], name: str) -> int | None:
    if name in options and not re.fullmatch(r"[0-9]{1,18}", options[name]):
        raise InvalidInput(f"`{name}` cannot be {paths.shown(options[name])}.", "give a whole number.")
    return int(options[name]) if name in options else None


def _media_type(request: Request) -> str | None:
    """curl and many libraries name one of these for whatever they send."""
    declared = request.headers.get("content-type", media.BYTES)
    return None if media.essence(declared) in (media.BYTES, "application/x-www-form-urlencoded") else declared


def _download(access: Access, target: str, request: Request) -> Download:
    version = access.resolve(target)
    artifact = version.artifact
    headers = {
        "content-type": artifact.media_type.encode("ascii", "replace").decode(),
        "accept-ranges": "bytes",
        "etag": f'"{artifact.ref}"',
        "workspace-version": str(artifact.version),
    }
    status, start, end = 200, 0, artifact.size
    asked = _RANGE.fullmatch(request.headers.get("range", ""))
    if asked and any(asked.groups()) and request.headers.get("if-range", headers["etag"]) == headers["etag"]:
        first, last = asked.groups()
        start = int(first) if first else max(0, end - int(last))
        end = min(end, int(last) + 1) if first and last else end
        if start >= end:
            return Download(416, {"content-range": f"bytes */{artifact.size}", "content-length": "0"}, b"", None)
        status, headers["content-range"] = 206, f"bytes {start}-{end - 1}/{artifact.size}"
    headers["content-length"] = str(end - start)
    if request.method == "HEAD":
        return Download(status, headers, b"", None)
    chunks = access.content.chunks(version, start, end)
    first_chunk = bytes(next(chunks, b""))
    return Download(status, headers, first_chunk, chunks if len(first_chunk) < end - start else None)
