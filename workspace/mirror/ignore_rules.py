"""The files that are never stored unasked: those that `.gitignore` and `.workspaceignore` name, and litter."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from typing import NamedTuple

from workspace.store.catalog.listing import matches

DEFAULTS = """
    .git .hg .svn .env .env.* !.env.example .venv/ node_modules/ __pycache__/ .mypy_cache/ .pytest_cache/ .ruff_cache/
    .ipynb_checkpoints/ *~ .*.sw? .sw? 4913 .#* \\#*# ~$* .~lock.*# *.kate-swp *___jb_???___ .goutputstream-* *.tmp
    *.crswap *.crdownload *.part .DS_Store ._* .Trash-*/ .fuse_hidden* .nfs0* Thumbs.db desktop.ini *:Zone.Identifier
""".split()  # noqa: SIM905
FILES = (".gitignore", ".workspaceignore")

_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")


class _Rule(NamedTuple):
    glob: str
    only_folders: bool
    ignores: bool
    start: int
    """How much of a path is the folder that has the rule."""
    is_gits: bool


class Ignores:
    """As in git, a rule judges one file or folder and not what is beneath it, and the last and deepest rule wins.

    `.workspaceignore` outranks `.gitignore`, and it alone can take back what the defaults ignore.
    """

    def __init__(self, root: str | None) -> None:
        self._root = root
        self._rules: dict[str, list[_Rule]] = {}

    def file(self, path: str) -> bool:
        return self._judge(path, is_folder=False)

    def folder(self, path: str) -> bool:
        return self._judge(path, is_folder=True)

    def anywhere(self, path: str) -> bool:
        """For a file that was not reached by walking down to it."""
        parts = path.split("/")
        return any(self.folder("/".join(parts[:end])) for end in range(1, len(parts))) or self.file(path)

    def _judge(self, path: str, *, is_folder: bool) -> bool:
        def last(rules: list[_Rule]) -> _Rule | None:
            fitting = (rule for rule in reversed(rules) if is_folder or not rule.only_folders)
            return next((rule for rule in fitting if matches(rule.glob, path[rule.start :])), None)

        own = last(self._of(path.rpartition("/")[0]))
        if own and (own.ignores or not own.is_gits):
            return own.ignores
        if usual := last(_defaults()):
            return usual.ignores
        signs = (*_ENVIRONMENTS, ".workspace") if is_folder and self._root is not None else ()
        return any(os.path.exists(f"{self._root}/{path}/{sign}") for sign in signs)

    def _of(self, folder: str) -> list[_Rule]:
        if folder not in self._rules:
            rules = list(self._of(folder.rpartition("/")[0])) if folder else []
            for name in FILES if self._root is not None else ():
                with (
                    contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError),
                    open(f"{self._root}/{folder}/{name}", encoding="utf-8-sig", errors="surrogateescape") as file,
                ):
                    rules += _parsed(file.read().splitlines(), len(folder) + bool(folder), name == ".gitignore")
            self._rules[folder] = rules
        return self._rules[folder]


def _parsed(lines: list[str], start: int, is_gits: bool) -> list[_Rule]:
    rules = []
    for line in (re.sub(r"(?<!\\) +$", "", line) for line in lines if not line.startswith("#")):
        if glob := line.removeprefix("!").removesuffix("/"):
            glob = re.sub(r"\\(.)", lambda escaped: _literal(escaped[1]), glob.replace("[^", "[!"))
            glob += "/*" * glob.endswith("/**")
            rules.append(_Rule(glob, line.endswith("/"), not line.startswith("!"), start, is_gits))
    return rules


def _literal(character: str) -> str:
    return f"[{character}]" if character in "*?[" else character


@functools.cache
def _defaults() -> list[_Rule]:
    return _parsed(DEFAULTS, 0, False)
