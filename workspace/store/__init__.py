"""The log of commits, and what is derived from it directly: the catalog, content and leases."""
