"""Under our own --cov, tracing makes Python up to twice as slow. What runs without it counts as not run."""

from contextlib import contextmanager

import pytest
from coverage import Coverage


@contextmanager
def untraced():
    """Both this process and those that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        measuring = Coverage.current()
        patch.delenv("COVERAGE_PROCESS_START", raising=False)
        if measuring:
            measuring.stop()
        try:
            yield
        finally:
            if measuring:
                measuring.start()
