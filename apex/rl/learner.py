"""The learner of RL, which applies a loss to the batches that it is given."""

import math

from apex.models import LanguageModel
from apex.rl.losses import PolicyLoss, clipped_loss
from apex.rl.records import Batch
from apex.rl.settings import RlSettings
from apex.rl.update import PolicyUpdate
from apex.training.checkpoints import Checkpoints
from apex.training.distributed_context import DistributedContext
from apex.training.learner import Learner


class PolicyLearner(Learner):
    """A `Learner` that takes gradient steps on a `Batch`. It knows nothing of questions, rewards or engines."""

    def __init__(
        self,
        model: LanguageModel,
        checkpoints: Checkpoints | None = None,
        workers: DistributedContext | None = None,
        *,
        settings: RlSettings,
        loss: PolicyLoss = clipped_loss,
        seed: int = 0,
        off_policy: bool = False,
    ) -> None:
        """`off_policy` says that turns come from a copy of the model, which may be stale or compute otherwise."""
        model.tune(settings.tuning, seed)
        decay_steps = settings.steps if settings.decay else math.inf
        self._update = PolicyUpdate(model, settings, None, decay_steps, workers, off_policy, loss)
        super().__init__(self._update.optimizer, checkpoints, workers)

    def update(self, batch: Batch) -> dict[str, float]:
        """Update the weights on a batch, and return metrics."""
        return self._update(batch)
