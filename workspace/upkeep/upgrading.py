"""`upgrade`: first a commit that stops the running processes of release 0.1, then the config that stops new ones."""

from __future__ import annotations

from workspace.store import config
from workspace.store.draft import Draft
from workspace.store.model import Actor
from workspace.store.store import Store


def upgrade(store: Store, agent: str) -> None:
    def build(draft: Draft) -> None:
        if draft.format < config.FORMAT:
            draft.add({"op": "upgrade", "format": config.FORMAT, "features": config.FEATURES})

    store.commit(Actor(agent), build, durable=True)
    config.raise_format(store.storage)
