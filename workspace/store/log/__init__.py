"""The log's format: lines, segments and packs."""
