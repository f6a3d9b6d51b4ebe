"""DPO's loss and its trainer."""

import math
from dataclasses import replace

import pytest
import torch
from support.planners import weights

from apex.core import Turn
from apex.training import Checkpoints, DpoSettings, DpoTrainer, Learner, OptimizerSettings, Preference, fit
from apex.training.losses import dpo_loss

PAIRS = [
    Preference((Turn("", (5, n), (9,)), Turn("", (6, n), (20, 21, 0))), (Turn("", (5, n), (8,)),))
    for n in range(10, 15)
]


def test_the_dpo_loss_is_the_formula():
    found = dpo_loss(torch.tensor([[-1.0, -5.0]]), torch.tensor([[-2.0, -3.0]]), 0.1, 0.5)
    assert found.item() == pytest.approx(math.log(1 + math.exp(-0.3)) + 0.5)


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_dpo_starts_level_parts_the_pairs_and_does_not_depend_on_micro_batches(tiny, family):
    lines = []
    for tokens in (6, 1000):
        trainer = DpoTrainer(
            tiny(family), PAIRS, DpoSettings(OptimizerSettings(1e-3, micro_batch_tokens=tokens), epochs=6, batch_size=5)
        )
        lines.append([trainer.step(number) for number in range(1, 7)])
    first, *_, last = lines[0]
    assert first["loss"] == pytest.approx(math.log(2), abs=1e-5) and first["grad_norm"] > 0
    assert last["accuracy"] == 1 and last["chosen"] > 0 > last["rejected"]
    assert lines[1][0]["grad_norm"] == pytest.approx(first["grad_norm"], rel=1e-4)


def test_dpo_resumed_keeps_its_first_reference(tiny, tmp_path):
    def trained(steps, folder):
        trainer = DpoTrainer(
            model := tiny("llama"), PAIRS, DpoSettings(OptimizerSettings(1e-2), epochs=2, batch_size=2)
        )
        fit(
            trainer,
            replace(trainer.schedule, steps=steps),
            Learner(trainer.optimizer, Checkpoints(tmp_path / folder, 2)),
        )
        return weights(model)

    trained(2, "stopped")
    assert torch.equal(trained(5, "stopped"), trained(5, "straight"))
