"""The views by target: checking a request, and finding the versions that it is about."""

from __future__ import annotations

import pathlib
import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from workspace.errors import InvalidInput, NotFound
from workspace.operations import reading, writing
from workspace.store import checks, limits, paths
from workspace.store.content.model import Version
from workspace.store.model import Artifact
from workspace.views import options
from workspace.views.excerpt import Excerpt
from workspace.views.source import Source
from workspace.views.workers.limits import MAX_SECONDS

if TYPE_CHECKING:
    from workspace.operations.access import StoreAccess

_PAGE = 500
_MAX_FILES = 500
_MAX_CONTEXT = 100


class Viewer:
    """Turns targets into sources for the views, through one scope. Each view is imported when it is first used."""

    def __init__(self, access: StoreAccess) -> None:
        self._access = access

    def source(self, version: Version) -> Source:
        """For a caller that has the version already, and wants its format or its text."""
        return Source(self._access.content, version)

    def preview(self, target: object, read_as: object, max_chars: object) -> Excerpt:
        from workspace.views.previews.dispatch import preview

        return preview(self._source(target, options.parse(read_as)["t"]), _budget(max_chars))

    def read(
        self, target: object, offset: object, lines: object, page: object, read_as: object, max_chars: object
    ) -> Excerpt:
        from workspace.views.slices import read

        return read(self._source(target, options.parse(read_as)["t"]), offset, lines, page, _budget(max_chars))

    def diff(self, a: object, b: object, offset: object, read_as: object, max_chars: object) -> Excerpt:
        from workspace.views.diff import diff

        how = options.parse(read_as)["t"]
        return diff(self._source(a, how), self._source(b, how), checks.whole(offset, "offset"), _budget(max_chars))

    def grep(
        self,
        pattern: object,
        where: object,
        *,
        glob: object,
        literal: bool,
        ignore_case: bool,
        offset: object,
        read_as: object,
        timeout: object,
        max_chars: object,
        context: object = 0,
    ) -> Excerpt:
        from workspace.views.grep import grep

        return grep(
            checks.text(pattern, "pattern", limits.QUERY_CHARS),
            self._one_or_many(where, glob, options.parse(read_as)["t"]),
            literal=literal,
            ignore_case=ignore_case,
            context=_context(context),
            offset=checks.whole(offset, "offset"),
            max_chars=_budget(max_chars),
            seconds=_seconds(timeout),
        )

    def query(
        self,
        target: object,
        *,
        jq: object,
        sql: object,
        tables: object,
        save_as: object,
        if_version: object,
        lease: object,
        offset: object,
        read_as: object,
        timeout: object,
        max_chars: object,
    ) -> Excerpt:
        from workspace.views.answers import QueryRequest

        if (jq is None) == (sql is None) or (tables and jq is not None):
            raise InvalidInput(
                "A query takes either `jq`, or `sql` with any `tables`.", "use jq for JSON and sql for tables."
            )
        text = checks.text(sql if jq is None else jq, "query", limits.PROGRAM_CHARS)
        if not text.strip() or "\0" in text:
            raise InvalidInput("The query is empty or has a NUL.", "preview the target to see what to ask.")
        targets = {"t": target, **_tables(tables)}
        readings = options.parse(read_as, targets)
        sources = {name: self._one_or_matching(one, readings[name]) for name, one in targets.items()}
        inputs = [source.artifact for one in sources.values() for source in (one if isinstance(one, list) else [one])]
        destination = None if save_as is None else self._access.paths.writable(save_as)
        actor = self._access.acting.writer(lease)

        def save(file: str, media_type: str) -> Artifact:
            change = writing.put(
                self._access,
                destination,
                pathlib.Path(file),
                if_version,
                media_type=media_type,
                parents=inputs,
                description=f"Result of the {'sql' if jq is None else 'jq'} query: {text}"[: limits.DESCRIPTION_CHARS],
                user_id=next(filter(None, (artifact.user_id for artifact in inputs)), None),
            )
            return writing.commit_one(self._access, actor, change)

        request = QueryRequest(
            text,
            checks.whole(offset, "offset"),
            _budget(max_chars),
            _seconds(timeout),
            destination,
            save if destination else None,
        )
        if jq is not None:
            from workspace.views import jq as with_jq

            return with_jq.query(sources["t"], request)
        from workspace.views import sql as with_sql

        return with_sql.query(sources, request)

    def _source(self, target: object, how: options.ReadAs) -> Source:
        return Source(self._access.content, self._access.resolve(target), how)

    def _one_or_matching(self, target: object, how: options.ReadAs) -> Source | list[Source]:
        """A target or, if it names nothing and is a glob, the files that match."""
        try:
            return self._source(target, how)
        except NotFound:
            if not isinstance(target, str) or not re.search(r"[*?\[]", target):
                raise
            pattern = self._access.paths.prefix(target)
            folder = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
            sources = list(islice(self._beneath(folder, f"/{pattern}", how), _MAX_FILES + 1))
            if not sources:
                raise
        if len(sources) > _MAX_FILES:
            raise InvalidInput(f"More than {_MAX_FILES} files match {paths.shown(target)}.", "narrow the glob.")
        return sources

    def _one_or_many(self, where: object, glob: object, how: options.ReadAs) -> Source | Iterator[Source]:
        text = "" if hasattr(where, "ref") else str(where).removeprefix(paths.SCHEME)
        if hasattr(where, "ref") or (self._access.paths.prefix(where) and not text.endswith("/")):
            try:
                return self._source(where, how)
            except NotFound:
                if hasattr(where, "ref") or not self._access.list(reading.selection(self._access, where, limit=1)):
                    raise
        return self._beneath(where, glob, how)

    def _beneath(self, prefix: object, glob: object, how: options.ReadAs) -> Iterator[Source]:
        wanted = reading.selection(self._access, prefix, glob=glob, limit=_PAGE)
        while page := self._access.list(wanted):
            wanted = wanted._replace(after=page[-1].path)
            for artifact in page:
                if head := self._access.head(artifact.path, fresh=False):
                    yield Source(self._access.content, head, how)


def _budget(max_chars: object) -> int:
    return checks.whole(max_chars, "max_chars", 1)


def _context(context: object) -> int:
    lines = checks.whole(context, "context")
    if lines > _MAX_CONTEXT:
        raise InvalidInput(f"`context` is at most {_MAX_CONTEXT} lines.", "read by `lines` for more.")
    return lines


def _seconds(timeout: object) -> float:
    seconds = checks.timeout(timeout)
    if not 0 < seconds <= MAX_SECONDS:
        raise InvalidInput(f"`timeout` cannot be {timeout}.", f"pass a number of seconds above 0, up to {MAX_SECONDS}.")
    return seconds


def _tables(tables: object) -> dict[str, object]:
    if not isinstance(tables, dict | None) or len(tables or ()) > limits.TABLES:
        raise InvalidInput(
            f"`tables` is a dict of up to {limits.TABLES} targets.", 'pass one such as {"u": "users.csv"}.'
        )
    taken = {"t"}
    for name in tables or ():
        if not isinstance(name, str) or not re.fullmatch(r"[^\W0-9]\w{0,63}", name) or name.lower() in taken:
            raise InvalidInput(
                f"A table cannot be named {paths.shown(name)}.", "use a word of its own; t is the target."
            )
        taken.add(name.lower())
    return tables or {}
