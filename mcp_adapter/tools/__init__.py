"""The tools that a model can call. Plain function calling uses them too, so nothing here imports the MCP SDK."""
