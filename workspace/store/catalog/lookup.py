"""Finding the version that a target names, or saying what the caller may have meant."""

from __future__ import annotations

from workspace.errors import NotFound
from workspace.store import paths
from workspace.store.catalog.catalog import VISIBLE, Catalog
from workspace.store.content.model import Version
from workspace.store.ids import ALPHABET
from workspace.store.model import Actor
from workspace.store.paths import Address

_NEARBY = 300


def find(catalog: Catalog, address: Address, actor: Actor) -> Version | None:
    if address.ref is not None:
        found = catalog.by_ref(address.ref)
    elif address.version is not None:
        found = catalog.by_version(address.path, address.version)
    else:
        found = catalog.head(address.path)
    return found if found and actor.sees(found.artifact.user_id) else None


def require(catalog: Catalog, address: Address, actor: Actor) -> Version:
    if found := find(catalog, address, actor):
        return found
    raise not_found(catalog, address, actor)


def not_found(catalog: Catalog, address: Address, actor: Actor) -> NotFound:
    path = address.path
    if address.ref is not None and (cause := catalog.erasures.cause(address.ref)):
        return gone(address.ref, cause)
    if address.ref is None and actor.user_id is None and (floor := catalog.floor(path)):
        if address.version is not None and 0 < address.version <= floor.version:
            return gone(f"{path}@{address.version}", floor.cause)
        if not catalog.last(path) and not catalog.is_folder(path, None):
            return gone(path, floor.cause)
    if address.ref is not None:
        return NotFound(f"There is no artifact {address.ref}.", _hint(_similar_refs(catalog, address.ref, actor)))
    if last := catalog.last(path, actor.user_id):
        latest = f"{path}@{last.artifact.version}"
        if address.version is not None:
            return NotFound(f"{path} has no version {address.version}.", f"the latest is {latest}.")
        return NotFound(f"{path} was deleted or moved.", f"read its last version as {latest}, or restore it.")
    if catalog.is_folder(path, actor.user_id):
        return NotFound(f"{path} is a folder, not a file.", f"`workspace list {path}` shows what is in it.")
    similar = _similar_refs(catalog, path, actor) or _similar_paths(catalog, path, actor)
    return NotFound(f"There is no artifact at {path}.", _hint(similar))


def gone(target: str, cause: str) -> NotFound:
    hint = "`gc` removed it by a policy; a later version may exist." if cause == "pruned" else "it cannot be restored."
    return NotFound(f"{target} was {cause}.", hint)


def _hint(similar: list[str]) -> str:
    return (
        f"did you mean {' or '.join(similar[:3])}?" if similar else "list or search the workspace to see what it has."
    )


def _similar_refs(catalog: Catalog, text: str, actor: Actor) -> list[str]:
    """References one slip away from `text`, or that begin with it, by index and not by a scan."""
    words = text.strip("`'\". ").lower().split()
    body = (words[0].removeprefix("art_").removeprefix("art-") if words else "").translate(str.maketrans("ilo", "110"))
    if not (len(body) == 10 or (text.strip("`'\" ")[:3].lower() == "art" and 5 <= len(body) <= 11)):
        return []
    slips = {body}
    for at in range(len(body) + 1):
        left, right = body[:at], body[at:]
        slips.update((left + right[1:], left + right[1:2] + right[:1] + right[2:]))
        slips.update(left + letter + rest for letter in ALPHABET for rest in (right, right[1:]))
    candidates = {f"c{index}": f"art_{slip}" for index, slip in enumerate(s for s in slips if len(s) == 10)}
    rows = catalog.db.execute(
        f"SELECT ref FROM changes WHERE version IS NOT NULL AND {VISIBLE.format('changes')}"
        f" AND (ref IN ({','.join(f':{name}' for name in candidates)}) OR (ref > :start AND ref < :start || '~'))"
        " LIMIT 20",
        {**candidates, "user": actor.user_id, "start": f"art_{body}"},
    )
    found = filter(None, (catalog.by_ref(ref) for (ref,) in rows.fetchall()))
    return [f"{one.artifact.ref} ({one.artifact.path})" for one in found]


def _similar_paths(catalog: Catalog, path: str, actor: Actor) -> list[str]:
    """The closest among the path's neighbours in order and the latest writes."""
    from rapidfuzz import fuzz, process

    key, scope = paths.key(path), catalog.to_global("")
    start, nearby = paths.key(scope), {}
    values = {"key": start + key, "user": actor.user_id, "prefix": f"{scope}/" if scope else ""}
    for order in ("key >= :key ORDER BY key", "key < :key ORDER BY key DESC", "hidden = '' ORDER BY seq DESC"):
        query = f"SELECT path, key, hidden, user FROM heads WHERE {VISIBLE.format('heads')} AND {order} LIMIT {_NEARBY}"
        for known, known_key, hidden, owner in catalog.db.execute(query, values).fetchall():
            inner = known.removeprefix(values["prefix"])
            if known.startswith(str(values["prefix"])) and not hidden and (owner is None or catalog.head(inner)):
                nearby[inner] = known_key[len(start) :]
    name = key.split(paths.SEPARATOR)[-2]
    elsewhere = [known for known, known_key in nearby.items() if known_key.split(paths.SEPARATOR)[-2] == name]
    close = [known for _, _, known in process.extract(key, nearby, scorer=fuzz.ratio, score_cutoff=75, limit=3)]
    return list(dict.fromkeys([*close[:1], *elsewhere, *close]))
