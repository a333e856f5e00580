"""Which new files a sync passes over: those that `.gitignore` and `.workspaceignore` name, and the usual litter."""

from __future__ import annotations

import contextlib
import functools
import os

from pathspec import GitIgnoreSpec

DEFAULTS = """
    .git .hg .svn .env .env.* !.env.example .venv/ node_modules/ __pycache__/ .mypy_cache/ .pytest_cache/ .ruff_cache/
    .ipynb_checkpoints/ *~ .*.sw? .sw? 4913 .#* \\#*# ~$* .~lock.*# *.kate-swp *___jb_???___ .goutputstream-* *.tmp
    *.crswap *.crdownload *.part .DS_Store ._* .Trash-*/ .fuse_hidden* .nfs0* Thumbs.db desktop.ini *:Zone.Identifier
""".split()  # noqa: SIM905
FILES = (".gitignore", ".workspaceignore")

_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")


class Ignores:
    """A deeper file outranks a higher one, `.workspaceignore` outranks `.gitignore`, and all outrank the defaults."""

    def __init__(self, root: str | None) -> None:
        self._root = root
        self._specs: dict[str, list[tuple[int, GitIgnoreSpec]]] = {}

    def file(self, path: str) -> bool:
        return bool(self._verdict(path.rpartition("/")[0], path))

    def folder(self, path: str) -> bool:
        verdict = self._verdict(path.rpartition("/")[0], f"{path}/")
        if verdict is None and self._root is not None:
            return any(os.path.exists(f"{self._root}/{path}/{sign}") for sign in (*_ENVIRONMENTS, ".workspace"))
        return bool(verdict)

    def anywhere(self, path: str) -> bool:
        """For a file that was not reached by walking down to it."""
        parts = path.split("/")
        return any(self.folder("/".join(parts[:end])) for end in range(1, len(parts))) or self.file(path)

    def _verdict(self, folder: str, path: str) -> bool | None:
        verdicts = (spec.check_file(path[start:], separators=()).include for start, spec in self._of(folder))
        return next((verdict for verdict in verdicts if verdict is not None), None)

    def _of(self, folder: str) -> list[tuple[int, GitIgnoreSpec]]:
        if folder not in self._specs:
            lines: list[str] = []
            for name in FILES if self._root is not None else ():
                with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                    lines += _patterns(f"{self._root}/{folder}/{name}")
            own = [(len(folder) + bool(folder), GitIgnoreSpec.from_lines(lines))] if lines else []
            self._specs[folder] = own + (self._of(folder.rpartition("/")[0]) if folder else [(0, _defaults())])
        return self._specs[folder]


def _patterns(file: str) -> list[str]:
    with open(file, encoding="utf-8-sig", errors="surrogateescape") as stream:
        return [line for line in stream.read().splitlines() if _is_a_pattern(line)]


@functools.lru_cache(maxsize=4096)
def _is_a_pattern(line: str) -> bool:
    """git passes over a line that is none."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


@functools.cache
def _defaults() -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(DEFAULTS)
