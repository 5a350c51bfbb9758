"""Decides when to stop observing a task whose result the observer may have changed."""

from harness.engine.attempts import Attempt
from harness.model import Case

INTERRUPTED = "signals interrupt the calls that the observer holds"
_NEEDS_PRIVILEGES = "it runs a set-user-ID program"

# A build, or a case with inner tests, keeps most of its work from one observed attempt to the next.
_MAX_ATTEMPTS, _MAX_ATTEMPTS_IN_PARTS = 2, 5
# More than this in one attempt is no accident.
_MAX_INTERRUPTIONS = 3


def obstacle_after(case: Case, attempt: Attempt, number: int) -> str:
    """Return why the attempt after the `number`th is to be unobserved, or nothing if it is not."""
    if attempt.has_lost_privileges:
        return _NEEDS_PRIVILEGES
    if case.is_build or attempt.pieces:
        is_hopeless = number >= _MAX_ATTEMPTS_IN_PARTS
    else:
        is_hopeless = number >= _MAX_ATTEMPTS or attempt.interruptions > _MAX_INTERRUPTIONS
    return INTERRUPTED if attempt.interruptions and is_hopeless else ""
