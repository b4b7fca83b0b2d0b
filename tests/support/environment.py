"""The repository's root, and the number of rounds that property tests run."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
ROUNDS = int(os.environ.get("CONJOIN_ROUNDS", "1"))
