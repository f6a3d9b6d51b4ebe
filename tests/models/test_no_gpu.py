"""A run that needs a GPU is refused without one, and the error names the cause."""

import os

import pytest
import torch
from conftest import apex

from apex.core import InputError
from apex.models.loading import pick_device

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Gives a function that sets what nvidia-smi prints, and the version of CUDA that torch is built for."""

    def set_up(driver, cuda, visible=None):
        (program := tmp_path / "nvidia-smi").write_text(
            f"#!/bin/sh\necho '{driver or 'failed'}'\nexit {int(not driver)}"
        )
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    return set_up


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (("570.86.15", "13.0"), "driver is 570.86.15, .* CUDA 13.0, which needs 580 or newer"),
        (("570.86.15", "13.0", "0"), "needs 580 or newer"),
        (("470.57", "12.8"), "needs 525 or newer"),
        (("580.65", None), "built without CUDA"),
        (("580.65", "13.0", ""), "CUDA_VISIBLE_DEVICES is ''"),
        (("580.65", "13.0"), "CUDA 13.0 does not start on the driver 580.65"),
        ((None, "13.0"), "nvidia-smi finds no GPU"),
    ],
)
def test_the_cause_is_named(machine, state, cause):
    machine(*state)
    with pytest.raises(InputError, match=cause):
        pick_device("cuda")


@pytest.mark.parametrize("recipe", ["experiment=qwen_24gb", "experiment=apex_3b runtime=ray retriever=bm25"])
def test_a_gpu_recipe_does_not_start_on_an_old_driver(machine, recipe, tiny_folder, tmp_path, capsys):
    machine("570.86.15", "13.0")
    models = [f"{role}.model={tiny_folder('qwen2')}" for role in ("planner", "executor")]
    assert apex("train", *recipe.split(), *models, "data=small_world", f"out={tmp_path / 'run'}") == 2
    said = capsys.readouterr().err
    assert "needs 580 or newer" in said and "runtime.device=cpu" in said
    assert not (tmp_path / "run").exists()
