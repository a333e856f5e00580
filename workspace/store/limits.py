"""How much one request may carry. docs/limits.md states these."""

PATH_BYTES = 1024
SEGMENT_BYTES = 255
NAME_CHARS = 256
DESCRIPTION_CHARS = 4000
MEMORY_CHARS = 32_000
REASON_CHARS = 1000
LABEL_CHARS = 200
TAGS = 64
PARENTS = 1000
METADATA_BYTES = 64 * 1024
METADATA_DEPTH = 32
JSON_DEPTH = 250
CHANGES = 10_000
REVIEWED_CHANGES = 200_000
MERGED_BYTES = 64 * 1024 * 1024
COMMIT_BYTES = 128 * 1024 * 1024
LOCKED_PATHS = 1000
TTL_SECONDS = 30 * 24 * 3600
QUERY_CHARS = 4000
PROGRAM_CHARS = 20_000
TABLES = 16
COUNTED_FILES = 5000  # counting a folder stops here, so that its page costs the same at any size
HITS = 1000

OFFLOAD_CHARS = 4000
"""A longer result of a tool is stored, unless the caller says otherwise."""
