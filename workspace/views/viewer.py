"""The views by target: checking a request, and finding the versions that it is about."""

from __future__ import annotations

import pathlib
import re
from collections.abc import Iterator

from workspace.errors import InvalidInput, NotFound
from workspace.operations.writing import Writer
from workspace.store import checks, limits, paths
from workspace.store.model import Artifact
from workspace.views import options
from workspace.views.excerpt import Excerpt
from workspace.views.source import Source
from workspace.views.workers.limits import MAX_SECONDS


class Viewer:
    """Each view is imported when it is first used."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._reader = writer, writer.reader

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

        reading = options.parse(read_as)["t"]
        return diff(
            self._source(a, reading), self._source(b, reading), checks.whole(offset, "offset"), _budget(max_chars)
        )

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
    ) -> Excerpt:
        from workspace.views.grep import grep

        return grep(
            checks.text(pattern, "pattern", limits.QUERY_CHARS),
            self._one_or_many(where, glob, options.parse(read_as)["t"]),
            literal=literal,
            ignore_case=ignore_case,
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
        from workspace.views.answers import Ask

        if (jq is None) == (sql is None) or (tables and jq is not None):
            raise InvalidInput(
                "A query takes either `jq`, or `sql` with any `tables`.", "use jq for JSON and sql for tables."
            )
        text = checks.text(sql if jq is None else jq, "query", limits.PROGRAM_CHARS)
        if not text.strip() or "\0" in text:
            raise InvalidInput("The query is empty or has a NUL.", "preview the target to see what to ask.")
        targets = {"t": target, **_tables(tables)}
        readings = options.parse(read_as, targets)
        sources = {name: self._source(one, readings[name]) for name, one in targets.items()}
        destination = None if save_as is None else self._reader.paths.writable(save_as)
        actor = self._reader.acting.writer(lease)

        def save(file: str, media_type: str) -> Artifact:
            step = self._writer.put_step(
                destination,
                pathlib.Path(file),
                if_version=if_version,
                media_type=media_type,
                parents=[source.artifact for source in sources.values()],
                description=f"Result of the {'sql' if jq is None else 'jq'} query: {text}"[: limits.DESCRIPTION_CHARS],
                user_id=next(filter(None, (source.artifact.user_id for source in sources.values())), None),
            )
            return self._writer.commit(actor, [step])[0]

        ask = Ask(
            text,
            checks.whole(offset, "offset"),
            _budget(max_chars),
            _seconds(timeout),
            destination,
            save if destination else None,
        )
        if jq is not None:
            from workspace.views import jq as with_jq

            return with_jq.query(sources["t"], ask)
        from workspace.views import sql as with_sql

        return with_sql.query(sources, ask)

    def _source(self, target: object, reading: options.ReadAs) -> Source:
        return Source(self._reader.store.content, self._reader.resolve(target), reading)

    def _one_or_many(self, where: object, glob: object, reading: options.ReadAs) -> Source | Iterator[Source]:
        text = "" if hasattr(where, "ref") else str(where).removeprefix(paths.SCHEME)
        if hasattr(where, "ref") or (self._reader.paths.prefix(where) and not text.endswith("/")):
            try:
                return self._source(where, reading)
            except NotFound:
                if hasattr(where, "ref") or not self._reader.select(self._reader.selection(where, limit=1)):
                    raise
        return self._beneath(where, glob, reading)

    def _beneath(self, prefix: object, glob: object, reading: options.ReadAs) -> Iterator[Source]:
        after, actor = None, self._reader.acting.who()
        while page := self._reader.select(self._reader.selection(prefix, glob=glob, limit=500, after=after)):
            after = page[-1]
            for artifact in page:
                if head := self._reader.head(artifact.path, actor, fresh=False):
                    yield Source(self._reader.store.content, head, reading)


def _budget(max_chars: object) -> int:
    return checks.whole(max_chars, "max_chars", 1)


def _seconds(timeout: object) -> float:
    if not 0 < (seconds := checks.timeout(timeout)) <= MAX_SECONDS:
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
