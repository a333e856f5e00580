"""Hooks that bring the built-in tools of coding agents under the locks and the history."""
