"""Ranked search over the manifests and text of the latest versions."""
