"""LangGraph's checkpoints and long-term store, kept in a workspace."""

from workspace.integrations._extras import needing

with needing("langgraph"):
    from workspace.integrations._saver import WorkspaceSaver
    from workspace.integrations._store import WorkspaceStore

__all__ = ["WorkspaceSaver", "WorkspaceStore"]
