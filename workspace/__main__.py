"""`python -m workspace` is the command line."""

from workspace.cli.main import main

main()
