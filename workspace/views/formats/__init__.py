"""What each format is, and how it is best shown to a model."""
