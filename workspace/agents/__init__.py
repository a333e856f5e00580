"""Tools whose large outputs become artifacts, and the references that stand for them."""
