"""Finding the version that a target names, or saying what the caller may have meant."""

from __future__ import annotations

from workspace.errors import NotFound
from workspace.store import paths
from workspace.store.catalog.scoped import ScopedCatalog
from workspace.store.content.model import Version
from workspace.store.ids import ALPHABET
from workspace.store.model import time_in_words
from workspace.store.paths import Address

_NEARBY = 300
_MISREAD_LETTERS = str.maketrans("ilo", "110")


def require(catalog: ScopedCatalog, address: Address) -> Version:
    found = catalog.find(address)
    if found is None:
        raise not_found(catalog, address)
    return found


def not_found(catalog: ScopedCatalog, address: Address) -> NotFound:
    if address.ref is None:
        error = _no_such_path(catalog, address.path, address.version)
        error.path = address.path
        return error
    if cause := catalog.why_gone(address.ref):
        return gone(address.ref, cause)
    return NotFound(f"There is no artifact {address.ref}.", _hint(_similar_refs(catalog, address.ref)))


def gone(target: str, cause: str) -> NotFound:
    hint = "`gc` removed it by a policy; a later version may exist." if cause == "pruned" else "it cannot be restored."
    return NotFound(f"{target} was {cause}.", hint)


def _no_such_path(catalog: ScopedCatalog, path: str, version: int | None) -> NotFound:
    floor = catalog.floor(path)
    if floor and version is not None and 0 < version <= floor.version:
        return gone(f"{path}@{version}", floor.cause)
    if last := catalog.last(path):
        latest = f"{path}@{last.artifact.version}"
        if version is not None:
            return NotFound(f"{path} has no version {version}.", f"the latest is {latest}.")
        endings = catalog.endings(path)
        how = "deleted or moved"
        if endings:
            how = f"{endings[-1].verb} by {endings[-1].agent} at {time_in_words(endings[-1].time)}"
        return NotFound(f"{path} was {how}.", f"read its last version as {latest}, or restore it.")
    if catalog.is_folder(path):
        return NotFound(f"{path} is a folder, not a file.", "list it to see what is in it.")
    if floor:
        return gone(path, floor.cause)
    similar = _similar_refs(catalog, path) or _similar_paths(catalog, path)
    return NotFound(f"There is no artifact at {path}.", _hint(similar))


def _hint(similar: list[str]) -> str:
    if similar:
        return f"did you mean {' or '.join(similar[:3])}?"
    return "list or search the workspace to see what it has."


def _similar_refs(catalog: ScopedCatalog, text: str) -> list[str]:
    """References one slip away from `text`, or that begin with it, by index and not by a scan."""
    words = text.strip("`'\". ").lower().split()
    if not words:
        return []
    body = words[0].removeprefix("art_").removeprefix("art-").translate(_MISREAD_LETTERS)
    has_prefix = words[0].startswith("art")
    if not (len(body) == 10 or (has_prefix and 5 <= len(body) <= 11)):
        return []
    slips = {body}
    for at in range(len(body) + 1):
        left, right = body[:at], body[at:]
        slips.add(left + right[1:])  # one too many
        slips.add(left + right[1:2] + right[:1] + right[2:])  # two swapped
        for letter in ALPHABET:
            slips.update((left + letter + right, left + letter + right[1:]))  # one missing, and one wrong
    found = catalog.with_refs_like((f"art_{slip}" for slip in slips if len(slip) == 10), f"art_{body}")
    return [f"{one.artifact.ref} ({one.artifact.path})" for one in found]


def _similar_paths(catalog: ScopedCatalog, path: str) -> list[str]:
    """The closest among the path's neighbours in order and the latest writes."""
    from rapidfuzz import fuzz, process

    key = paths.key(path)
    nearby = {other: paths.key(other) for other in catalog.nearby(path, _NEARBY)}
    name = key.split(paths.SEPARATOR)[-2]
    same_name = [other for other, other_key in nearby.items() if other_key.split(paths.SEPARATOR)[-2] == name]
    close = [other for _, _, other in process.extract(key, nearby, scorer=fuzz.ratio, score_cutoff=75, limit=3)]
    return list(dict.fromkeys([*close[:1], *same_name, *close]))
