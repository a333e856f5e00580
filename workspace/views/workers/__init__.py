"""Code that runs in a child process. It imports little, so that the child starts quickly."""
