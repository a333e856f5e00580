"""Markdown, HTML and Word files as a page to read. Nothing in one runs, or is loaded from elsewhere."""

from __future__ import annotations

import html
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from starlette.requests import Request

from workspace.api import Workspace, access_of
from workspace.errors import InvalidInput, NotFound
from workspace.store import paths
from workspace.store.ids import REF
from workspace.views import sandbox
from workspace.views.excerpt import size_in_words
from workspace.views.scratch import scratch
from workspace.views.source import Source
from workspace.web.parameters import shared_version, visitor_of
from workspace.web.rendering import url

_MARKDOWN_BYTES = 1_000_000
_HTML_BYTES = 5_000_000
_SMALL_HTML_BYTES = 16 * 1024
_CONVERSION_SECONDS = 15
_MOST_LOOKUPS = 500
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:")
_BARE_REFERENCE = re.compile(rf"(?<![\w/])((?:{paths.SCHEME})?{REF.pattern}|{paths.SCHEME}[^\s<>\"']*[\w/])(?!\w)")
_EMBEDDED_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);")


class Document(NamedTuple):
    html: Markup
    note: str = ""
    template: str = "document"


class _Links:
    """Turns the addresses in one document into those of pages. One that would lead nowhere becomes none."""

    def __init__(self, request: Request, ws: Workspace, document_path: str) -> None:
        self._request = request
        self._ws = ws
        self._folder = posixpath.dirname(document_path)
        self._known: dict[tuple[str, str], str | None] = {}

    def to_page(self, address: str) -> str | None:
        if address.lower().startswith(("#", "//", "http:", "https:", "mailto:")):
            return address
        place, mark, anchor = address.partition("#")
        found = self._in_workspace("files", place)
        return None if found is None else found + mark + anchor

    def to_image(self, address: str) -> str | None:
        return address if _EMBEDDED_IMAGE.match(address) else self._in_workspace("raw", address)

    def _in_workspace(self, route: str, address: str) -> str | None:
        if address.startswith(paths.SCHEME) or REF.fullmatch(address):
            target = unquote(address.removeprefix(paths.SCHEME))
        elif address.startswith("//") or _SCHEME.match(address):
            return None
        else:
            absolute = posixpath.join("/", self._folder, unquote(address.partition("?")[0]))
            target = posixpath.normpath(absolute).lstrip("/")
        if (route, target) not in self._known:
            is_missing = len(self._known) < _MOST_LOOKUPS and not self._exists(target)
            self._known[route, target] = None if is_missing else url(self._request, route, target)
        return self._known[route, target]

    def _exists(self, target: str) -> bool:
        access = access_of(self._ws)
        visitor = visitor_of(self._request)
        try:
            if not visitor.is_kept_from(target) and access.children(access.paths.prefix(target), "", 1):
                return not access.scope.only_path
            if visitor.is_guest:
                return bool(shared_version(visitor, target))
            return access.find(access.paths.address(target), fresh=False) is not None
        except (InvalidInput, NotFound):
            return False


def show(request: Request, ws: Workspace, source: Source) -> Document:
    links = _Links(request, ws, source.artifact.path)
    most_bytes = {"markdown": _MARKDOWN_BYTES, "html": _HTML_BYTES}.get(source.format)
    if most_bytes and source.artifact.size > most_bytes:
        raise InvalidInput(f"A document of over {size_in_words(most_bytes)} is shown only as text.")
    if source.format == "markdown":
        return Document(_markdown(source.raw.slice(0, _MARKDOWN_BYTES), links))
    note = (
        "Its scripts, its styles and whatever it loads from elsewhere are left out." if source.format == "html" else ""
    )
    return Document(_with_links(_readable(source), links), note)


def _readable(source: Source) -> str:
    from workspace.views.workers import readable

    if source.format == "html" and source.artifact.size <= _SMALL_HTML_BYTES:  # too small to be slow
        return readable.cleaned(source.raw.slice(0, _SMALL_HTML_BYTES))
    if source.format == "docx":
        _ = source.document  # which refuses a file that unpacks to too much, and names a missing extra
    path = source.artifact.path
    with scratch() as folder:

        def messages() -> Iterator[object]:
            source.copy_to(f"{folder}/document", as_text=source.format == "html")
            yield source.format, f"{folder}/document", path

        return str(sandbox.run("readable", messages(), f"Reading {path}", _CONVERSION_SECONDS))


def _with_links(cleaned: str, links: _Links) -> Markup:
    import nh3

    from workspace.views.workers.readable import ATTRIBUTES, SCHEMES, TAGS

    def rewritten(tag: str, attribute: str, value: str) -> str | None:
        if attribute == "href":
            return links.to_page(value)
        return links.to_image(value) if attribute == "src" else value

    return Markup(nh3.clean(cleaned, TAGS, attributes=ATTRIBUTES, url_schemes=SCHEMES, attribute_filter=rewritten))


def _markdown(text: str, links: _Links) -> Markup:
    """HTML in it stays text."""
    from mdit_py_plugins.anchors import anchors_plugin
    from mdit_py_plugins.footnote import footnote_plugin
    from mdit_py_plugins.front_matter import front_matter_plugin
    from mdit_py_plugins.tasklists import tasklists_plugin

    parser = MarkdownIt("js-default").use(anchors_plugin, max_level=6)
    parser.use(footnote_plugin).use(front_matter_plugin).use(tasklists_plugin)
    environment: dict[str, object] = {}
    tokens = parser.parse(text, environment)
    for token in tokens:
        style = token.attrs.pop("style", None)
        if style:  # a column's alignment; the pages allow no inline style
            token.attrs["class"] = str(style).rpartition(":")[2]
        if token.type == "front_matter":
            token.type, token.hidden = "code_block", False
        if token.children:
            _link_inline(token.children, links)
    return Markup(parser.renderer.render(tokens, parser.options, environment))


def _link_inline(tokens: list[Token], links: _Links) -> None:
    is_in_link = False
    for token in tokens:
        if token.type == "link_open":
            is_in_link = True
            address = links.to_page(str(token.attrs.pop("href")))
            token.attrs.update({"href": address} if address else {"title": "There is no such file here."})
        elif token.type == "link_close":
            is_in_link = False
        elif token.type == "image":
            _link_image(token, links, is_in_link)
        elif token.type in ("text", "code_inline") and not is_in_link and _BARE_REFERENCE.search(token.content):
            linked = _with_references(token.content, links)
            token.content = f"<code>{linked}</code>" if token.type == "code_inline" else linked
            token.type = "html_inline"


def _link_image(token: Token, links: _Links, is_in_link: bool) -> None:
    """An image from elsewhere would tell that site who reads the document, so it becomes a link."""
    address = str(token.attrs["src"])
    own = links.to_image(address)
    if own:
        token.attrs["src"] = own
        return
    label = html.escape(token.content or "image")
    elsewhere = None if is_in_link else links.to_page(address)
    token.content = f'<a href="{html.escape(elsewhere)}">{label}</a>' if elsewhere else label
    token.type = "html_inline"


def _with_references(text: str, links: _Links) -> str:
    """The text as HTML, in which each reference leads to its version."""
    pieces = []
    done = 0
    for match in _BARE_REFERENCE.finditer(text):
        address = links.to_page(match[0])
        if address:
            pieces.append(html.escape(text[done : match.start()]))
            pieces.append(f'<a href="{html.escape(address)}">{html.escape(match[0])}</a>')
            done = match.end()
    return "".join([*pieces, html.escape(text[done:])])
