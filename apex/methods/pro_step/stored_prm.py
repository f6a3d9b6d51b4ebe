"""The process reward model of an earlier run, for a reward term."""

from collections.abc import Sequence
from functools import cached_property

from apex.core import Cost, Episode
from apex.core.errors import require
from apex.io.storage import model_folder
from apex.methods.pro_step.prm import FILE, ProcessRewardModel, stored_prompts
from apex.models import TorchEngine


class StoredPrm:
    """The PRM of an earlier run or an export, as the judge of a reward term."""

    def __init__(self, model: str, device: str = "auto") -> None:
        """`model` is a run or an exported PRM. Its weights load when it is first asked."""
        self._folder, self._device = model_folder(model, "prm"), device
        fix = "give a run of experiment=pro_step, or the prm folder of its export"
        require((self._folder / FILE).is_file(), f"model: {model} holds no PRM; {fix}")
        self._prompts = stored_prompts(self._folder)

    @cached_property
    def _prm(self) -> ProcessRewardModel:
        return ProcessRewardModel(TorchEngine.load(str(self._folder), self._device), self._prompts)

    def good_steps(self, episodes: Sequence[Episode]) -> list[tuple[list[bool], Cost]]:
        """Return, for each episode, whether each step and the final answer is good, and what judging cost."""
        return self._prm.good_steps(episodes)
