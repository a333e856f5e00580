"""A workspace through a running `workspace serve`: what the two ends say to each other, and the client's end."""
