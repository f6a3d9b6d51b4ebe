"""Going on with a stage after a worker or a node is lost."""

import logging
import sys
from collections.abc import Callable
from typing import TypeVar

from apex.core import InputError
from apex.runs.parts import Parts

log = logging.getLogger(__name__)
T = TypeVar("T")


def surviving(parts: Parts, allowed: int, stage: str, work: Callable[[], T]) -> T:
    """Do a stage's work, and begin it again, which resumes it, if a worker or a node is lost."""
    restarts = allowed
    while True:
        try:
            return work()
        except Exception as error:
            if not _is_loss(error):
                raise
            reason = str(error).strip().rpartition("\n")[2][:300] or type(error).__name__
            if not restarts:
                raise InputError(
                    f"{stage}: a worker failed {allowed + 1} times ({reason}); Ray's logs "
                    "say more. The same command resumes, and runtime.restarts allows more tries"
                ) from error
            log.warning("%s: a worker failed (%s); going on from the last checkpoint", stage, reason)
            restarts -= 1
            parts.start_over()
        finally:
            parts.close_engine()


def _is_loss(error: Exception) -> bool:
    """An exception in an actor's own code would only come again. Ray Train's cannot be told from a lost peer's."""
    if "ray.train" in sys.modules and isinstance(error, sys.modules["ray.train"].TrainingFailedError):
        return True
    kinds = sys.modules["ray"].exceptions if "ray" in sys.modules else None
    return kinds is not None and isinstance(error, kinds.RayError) and not isinstance(error, kinds.RayTaskError)
