"""Going through XML once, in bounded time and with no tree."""

from __future__ import annotations

from xml.parsers import expat

from workspace.views.decoded import DecodedText


class Scanner:
    """Calls `start`, `end` and `text`, which a subclass defines. Entities that the file declares are not expanded.

    Attributes:
        caveat: Why the scan did not reach the end, if it did not.
    """

    def __init__(self) -> None:
        self.caveat = ""
        self._parser = expat.ParserCreate("utf-8")
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self.start
        self._parser.EndElementHandler = self.end
        self._parser.CharacterDataHandler = self.text
        self._parser.DefaultHandler = lambda _: None  # which turns the expansion of entities off

    @property
    def line(self) -> int:
        return self._parser.CurrentLineNumber

    def scan(self, text: DecodedText, max_chars: int) -> None:
        try:
            for piece in text.pieces():
                if piece.offset >= max_chars:
                    self.caveat = f"counted in its first {piece.offset:,} characters"
                    return
                self._parser.Parse(piece.text.replace("\x1b", " ").encode())  # XML forbids what test output often has
            self._parser.Parse(b"", True)
        except expat.ExpatError as error:
            self.caveat = f"broken at line {error.lineno} ({expat.ErrorString(error.code)}) and counted up to there"

    def start(self, name: str, attributes: dict[str, str]) -> None:
        raise NotImplementedError

    def end(self, name: str) -> None:
        raise NotImplementedError

    def text(self, data: str) -> None:
        raise NotImplementedError
