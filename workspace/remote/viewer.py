"""The views through a server, which runs them beside the content and sends only the excerpt."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from workspace.store import paths
from workspace.views.excerpt import Excerpt
from workspace.views.viewer import Viewer

if TYPE_CHECKING:
    from workspace.access import Server
    from workspace.operations.access import StoreAccess


def as_text(target: object) -> str:
    ref = getattr(target, "ref", None)
    return ref if isinstance(ref, str) else paths.text_of(target)


class RemoteViewer(Viewer):
    def __init__(self, access: StoreAccess, server: Server) -> None:
        super().__init__(access)
        self._server = server

    def preview(self, target: object, read_as: object, max_chars: object) -> Excerpt:
        return self._view("preview", target=as_text(target), read_as=read_as, max_chars=max_chars)

    def read(
        self, target: object, offset: object, lines: object, page: object, read_as: object, max_chars: object
    ) -> Excerpt:
        options = {"offset": offset, "lines": lines, "page": page, "read_as": read_as, "max_chars": max_chars}
        return self._view("read", target=as_text(target), **options)

    def diff(self, a: object, b: object, offset: object, read_as: object, max_chars: object) -> Excerpt:
        return self._view("diff", a=as_text(a), b=as_text(b), offset=offset, read_as=read_as, max_chars=max_chars)

    def grep(self, pattern: object, where: object, **options: Any) -> Excerpt:
        return self._view("grep", pattern=pattern, where=as_text(where), **options)

    def query(self, target: object, *, tables: object, save_as: object, lease: object, **options: Any) -> Excerpt:
        if isinstance(tables, dict):
            tables = {name: as_text(table) for name, table in tables.items()}
        destination = None if save_as is None else paths.text_of(save_as)
        arguments = {"target": as_text(target), "tables": tables, "save_as": destination, **options}
        found: Excerpt = self._server.call("query", Excerpt, arguments, self._access.acting.writer(lease))
        return found

    def _view(self, name: str, **arguments: Any) -> Excerpt:
        found: Excerpt = self._server.call(name, Excerpt, arguments)
        return found
