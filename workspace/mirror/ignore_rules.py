"""The files that a sync passes over: those that `.gitignore` and `.workspaceignore` name, and temporary ones."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from typing import NamedTuple

from workspace.mirror import git
from workspace.store.selections import matches

DEFAULTS = """
    .git .hg .svn .env .env.* !.env.example .venv/ node_modules/ __pycache__/ .mypy_cache/ .pytest_cache/ .ruff_cache/
    .ipynb_checkpoints/ *~ .*.sw? .sw? 4913 .#* \\#*# ~$* .~lock.*# *.kate-swp *___jb_???___ .goutputstream-* *.tmp
    *.crswap *.crdownload *.part .DS_Store ._* .Trash-*/ .fuse_hidden* .nfs0* Thumbs.db desktop.ini *:Zone.Identifier
""".split()  # noqa: SIM905
FILES = (".gitignore", ".workspaceignore")

_MARKERS = ("pyvenv.cfg", "conda-meta", ".workspace")
"""A folder that has one of these is a virtual environment or another workspace."""
TELLTALES = frozenset((*_MARKERS, ".git"))
"""Only a folder that has one of these can be ignored for what is in it."""


class _Rule(NamedTuple):
    glob: str
    only_folders: bool
    ignores: bool
    """False for a `!pattern`, which takes a file back in."""
    start: int
    """How much of a path is the folder that has the rule."""
    from_gitignore: bool
    needle: str
    """Text that every match has, which rules most paths out at little cost."""


class Ignores:
    """Says whether a path is ignored. It owns the rules of a folder's ignore files, each of which it reads once.

    As in git, a rule judges one file or folder and not what is beneath it, and the last and deepest rule wins.
    `.workspaceignore` outranks `.gitignore`, and it alone can take back what the defaults ignore.
    """

    def __init__(self, root: str | None) -> None:
        """With no `root`, only the defaults apply."""
        self._root = root
        self._rules: dict[str, list[_Rule]] = {}

    def file(self, path: str) -> bool:
        return self._is_ignored(path, is_folder=False)

    def folder(self, path: str, *, look_inside: bool = True) -> bool:
        return self._is_ignored(path, is_folder=True, look_inside=look_inside)

    def anywhere(self, path: str) -> bool:
        """Whether the file or any folder above it is ignored. For a file that was not reached by walking down."""
        parts = path.split("/")
        return any(self.folder("/".join(parts[:end])) for end in range(1, len(parts))) or self.file(path)

    def _is_ignored(self, path: str, *, is_folder: bool, look_inside: bool = False) -> bool:
        own = _last_match(self._rules_in(path.rpartition("/")[0]), path, is_folder)
        if own and (own.ignores or not own.from_gitignore):
            return own.ignores
        if default := _last_match(_defaults(), path, is_folder):
            return default.ignores
        if not look_inside or self._root is None:
            return False
        folder = f"{self._root}/{path}"
        if any(os.path.exists(f"{folder}/{marker}") for marker in _MARKERS):
            return True
        tree = git.at(folder)
        return tree is not None and tree.is_linked

    def _rules_in(self, folder: str) -> list[_Rule]:
        """The rules of the folders above, followed by the folder's own."""
        if folder not in self._rules:
            inherited = self._rules_in(folder.rpartition("/")[0]) if folder else []
            self._rules[folder] = inherited + self._read_rules(folder)
        return self._rules[folder]

    def _read_rules(self, folder: str) -> list[_Rule]:
        if self._root is None:
            return []
        start = len(f"{folder}/") if folder else 0
        rules: list[_Rule] = []
        for name in FILES:
            with (
                contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError),
                open(f"{self._root}/{folder}/{name}", encoding="utf-8-sig", errors="surrogateescape") as file,
            ):
                rules += _parse(file.read().splitlines(), start, from_gitignore=name == ".gitignore")
        return rules


def _last_match(rules: list[_Rule], path: str, is_folder: bool) -> _Rule | None:
    for rule in reversed(rules):
        if rule.needle in path and (is_folder or not rule.only_folders) and matches(rule.glob, path[rule.start :]):
            return rule
    return None


def _parse(lines: list[str], start: int, *, from_gitignore: bool) -> list[_Rule]:
    rules = []
    for line in lines:
        if line.startswith("#"):
            continue
        pattern = re.sub(r"(?<!\\) +$", "", line)  # trailing spaces count only if they are escaped
        glob = pattern.removeprefix("!").removesuffix("/")
        if not glob:
            continue
        glob = glob.replace("[^", "[!")
        glob = re.sub(r"\\(.)", lambda escaped: _literal(escaped[1]), glob)
        if glob.endswith("/**"):
            glob += "/*"  # what is inside the folder, and not the folder itself
        only_folders = pattern.endswith("/")
        ignores = not pattern.startswith("!")
        literals = [part for part in re.split(r"[*?/]", glob.partition("[")[0]) if part != "."]
        rules.append(_Rule(glob, only_folders, ignores, start, from_gitignore, max(literals, key=len, default="")))
    return rules


def _literal(character: str) -> str:
    return f"[{character}]" if character in "*?[" else character


@functools.cache
def _defaults() -> list[_Rule]:
    return _parse(DEFAULTS, 0, from_gitignore=False)
