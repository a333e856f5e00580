"""What a workspace's storage really holds."""

import base64
import json

from workspace import WorkspaceError


def stored_size(ws):
    storage = ws._access.store.storage
    return sum(one.size for folder in ("log", "blobs") for one in storage.listing(folder))


def decoded_bytes(ws):
    """Everything in the log, the packs and the blobs, and every delta as it is with its base or without one."""
    import zstandard

    storage = ws._access.store.storage
    objects = {
        f"{folder}/{one.name}": storage.read(f"{folder}/{one.name}")
        for folder in ("log", "packs", "blobs")
        for one in storage.listing(folder)
    }
    found = list(objects.values())
    lines = [line for name, data in objects.items() if name.endswith(".jsonl") for line in data.splitlines()]
    for change in (change for line in lines for change in json.loads(line).get("changes", ())):
        blobs = [objects.get(f"blobs/{blob['key']}", b"") for blob in change.get("blobs", ()) if "ref" in change]
        piece = base64.b64decode(change.get("base64", "")) + change.get("text", "").encode() + b"".join(blobs)
        found.append(piece)
        if change.get("base", {}).get("how") == "zstd":
            try:
                base = ws.get(change["base"]["ref"])
            except WorkspaceError:
                base = bytes(1 << 22)  # which still shows what the delta itself holds
            dictionary = zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
            found.append(zstandard.ZstdDecompressor(dict_data=dictionary).decompress(piece))
    return b"".join(found)
