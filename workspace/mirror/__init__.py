"""The plain files that people browse and edit, and the operations that keep them in step with the store."""
