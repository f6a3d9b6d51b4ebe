"""Going on with a stage after a worker or a node is lost."""

import logging
import sys
from collections.abc import Callable
from typing import Protocol, TypeVar

from apex.core import InputError

log = logging.getLogger(__name__)
T = TypeVar("T")


class Workers(Protocol):
    """Whatever holds a run's workers."""

    def start_over(self) -> None:
        """Give up every worker, and ask the cluster for new ones."""

    def end_stage(self) -> None:
        """Free what lasts only for a stage."""


def with_restarts(workers: Workers, allowed: int, stage: str, work: Callable[[], T]) -> T:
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
            workers.start_over()
        finally:
            workers.end_stage()


def _is_loss(error: Exception) -> bool:
    """Whether an error means a lost worker, so that another try may succeed.

    An exception in an actor's own code would only come again. One in a Ray Train worker cannot be told from a lost
    peer's.
    """
    if "ray.train" in sys.modules and isinstance(error, sys.modules["ray.train"].TrainingFailedError):
        return True
    kinds = sys.modules["ray"].exceptions if "ray" in sys.modules else None
    return kinds is not None and isinstance(error, kinds.RayError) and not isinstance(error, kinds.RayTaskError)
