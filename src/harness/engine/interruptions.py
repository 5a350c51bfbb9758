"""Decides when to stop observing a task whose result the observer may have changed."""

from harness.engine.attempts import Attempt
from harness.model import Case

SIGNALS_INTERRUPT_CALLS = "signals interrupt the calls that the observer holds"
_NEEDS_PRIVILEGES = "it runs a set-user-ID program"

# A build, or a case with inner tests, keeps most of its work from one observed attempt to the next.
_MAX_ATTEMPTS, _MAX_INCREMENTAL_ATTEMPTS = 2, 5
# With more interruptions than this in one attempt, a second would surely be interrupted too.
_MAX_INTERRUPTIONS = 3


def reason_to_stop_observing(case: Case, attempt: Attempt, number: int) -> str:
    """Return why the next attempt must run unobserved, or an empty text if it need not.

    `number` counts the attempts so far, `attempt` included.
    """
    if attempt.has_lost_privileges:
        return _NEEDS_PRIVILEGES
    if case.is_build or attempt.inner_results:
        should_give_up = number >= _MAX_INCREMENTAL_ATTEMPTS
    else:
        should_give_up = number >= _MAX_ATTEMPTS or attempt.interruptions > _MAX_INTERRUPTIONS
    return SIGNALS_INTERRUPT_CALLS if attempt.interruptions and should_give_up else ""
