"""`PROOF=long` turns the quick runs of this folder into long ones."""

import os

LONG = os.environ.get("PROOF") == "long"
