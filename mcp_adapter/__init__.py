"""The MCP server, and the proxy that gives any MCP server references."""
