"""The `rl` section of the config."""

from dataclasses import dataclass

from apex.core.errors import require
from apex.models import Tuning
from apex.rl.update import UpdateSettings


@dataclass(frozen=True, kw_only=True)
class RlSettings(UpdateSettings):
    """The settings of an RL stage: what it samples and for how long, besides how it updates."""

    tuning: Tuning = Tuning()
    steps: int = 100
    """The number of training steps. 0 skips the stage."""
    questions: int = 8
    """The number of questions in each step."""
    samples: int = 8
    """The number of rollouts for each question."""
    temperature: float = 1.0
    scale_by_batch: bool = False
    """Whether a batch's advantages are divided by their root mean square, so that the reward's scale has no effect."""
    max_draws: int = 1
    """Dynamic sampling: a step draws `questions` at most this often, until it has as many groups that are not tied."""
    min_entropy: float = 0.0
    """While the sampled tokens' entropy is below this, the temperature rises, to at most twice `temperature`."""
    extensions: int = 0
    """How often each group's best plan is tried with a further step. One that earns more joins the group."""
    max_questions: int = 0
    """RL draws from this many of the training questions, chosen at random. 0 draws from all."""
    balance_groups: bool = False
    """Whether n questions that share steps are drawn as often as √n that do not, so that they cannot dominate RL."""
    decay: bool = False
    """Whether the learning rate falls to 0 over `steps`."""
    execute_share: float = 1.0
    """The share of questions whose plans are run. The rest get the plan terms alone, if the reward has any."""
    compose: bool = True
    """Whether the executor composes a rollout's answer. If not, it is the last step's, which takes far less time.
    Validation always composes, as evaluation does."""
    validate_every: int = 10
    """The number of steps between validations. 0 never validates, and keeps the last weights."""
    validate_answers: bool = False
    """Whether validation answers its questions even if the reward needs no answer, so that any run logs `val_f1`."""
    overlap: bool = False
    """Whether the next batch is sampled and run while this one trains. It is then one step stale."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.steps >= 0 and self.validate_every >= 0, "steps and validate_every must be 0 or more")
        require(self.max_questions >= 0, "max_questions must be 0 or more")
        require(0 < self.execute_share <= 1, "execute_share must be above 0 and at most 1")
        require(self.questions > 0, "questions must be above 0")
        require(self.temperature > 0, "temperature must be above 0, or a group's samples are all the same")
        require(self.max_draws > 0, "max_draws must be above 0")
        require(self.extensions >= 0, "extensions must be 0 or more")
        require(not self.extensions or self.execute_share == 1, "extensions needs execute_share=1; drop one of them")
        require(self.min_entropy >= 0, "min_entropy must be 0 or more")
        require(self.samples > 1, "samples must be 2 or more: a plan is judged against the rest of its group")
