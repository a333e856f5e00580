"""The MCP server: the tools and resources of a workspace, over stdio or HTTP."""
