"""The browser interface, and who may use it."""
