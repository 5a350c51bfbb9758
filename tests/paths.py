"""Where the repository is, for tests that read its docs, suites or examples."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
