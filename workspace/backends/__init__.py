"""Bytes at rest, and the operating system's part in keeping them."""
