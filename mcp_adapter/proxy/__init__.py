"""The proxy, which gives any MCP servers references in place of large results and large arguments."""
