"""Granting locks, waiting for them and renewing them."""
