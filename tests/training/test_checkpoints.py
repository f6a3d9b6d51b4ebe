"""Damage anywhere in a checkpoint is found, and the one before it is used."""

import json
import os
import pickle
import shutil
import tarfile

import pytest
import torch
from conftest import TESTS, apex
from released import store
from support.planners import QUESTIONS, Lines, grpo, run_rl, undecided, weights

from apex.core import InputError
from apex.training import Checkpoints

FILES = ["state.json", "__0_0.distcp", ".metadata"]


def zero(path, offset):
    data = bytearray(path.read_bytes())
    data[offset : offset + 4096] = bytes(len(data[offset : offset + 4096]))
    path.write_bytes(data)


def drop_checksums(folder):
    """Make it a checkpoint as release 0.1.0 wrote one."""
    state = json.loads((folder / "state.json").read_text())
    del state["sha256"], state["state_sha256"]
    (folder / "state.json").write_text(json.dumps(state))


@pytest.fixture
def checkpoints(tmp_path):
    kept = Checkpoints(tmp_path, every=1)
    for step in (1, 2):
        tensors = {f"w{n}": torch.full((size,), float(step)) for n, size in enumerate([9000, *[30] * 20])}
        kept.save(step, tensors, lambda: {"memory": {10: "Oslo " * 2000, 9: float("-inf")}})
    return kept


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize("name", FILES)
def test_4_kb_zeroed_anywhere_gives_way_to_the_checkpoint_before(checkpoints, tmp_path, caplog, name, has_checksums):
    path, found = tmp_path / "step-000002" / name, torch.zeros(9000)
    if not has_checksums:
        drop_checksums(path.parent)
    whole = path.read_bytes()
    for offset in range(0, len(whole) - 50, 1500):
        path.write_bytes(whole)
        assert checkpoints.latest()["step"] == 2
        zero(path, offset)
        assert checkpoints.latest()["step"] == 1
    assert caplog.messages[-1] == f"{path} is damaged; going back to step 1"
    with pytest.raises(InputError, match=f"{name}: is damaged"):
        checkpoints.load(2, {"w0": found})
    checkpoints.load(1, {"w0": found})
    assert set(found.tolist()) == {1}


def test_a_changed_letter_and_a_lost_file_are_damage_too(checkpoints, tmp_path, caplog):
    path = tmp_path / "step-000002/state.json"
    path.write_text(path.read_text().replace("Oslo", "Oslp", 1))
    (tmp_path / "step-000001/__0_0.distcp").unlink()
    assert checkpoints.latest() is None and caplog.messages[-1].endswith("so the stage starts again")


def test_a_run_resumed_past_a_damaged_checkpoint_equals_a_straight_one(tiny, tmp_path):
    def run(log):
        model = tiny("gpt2")
        run_rl(grpo(model, undecided(model), QUESTIONS, {"checkpoints": Checkpoints(tmp_path, every=1)}, steps=3), log)
        return weights(model)

    straight, log, shard = run(Lines()), Lines(), tmp_path / "step-000003/__0_0.distcp"
    zero(shard, shard.stat().st_size // 2)
    assert torch.equal(run(log), straight) and log.after_step == 2
    assert Checkpoints(tmp_path, every=1).latest()["step"] == 3


def test_export_refuses_a_damaged_checkpoint_of_the_first_release(tmp_path, capsys):
    with tarfile.open(TESTS / "released/0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store.rewrite(tmp_path, store.HOME, str(tmp_path))
    export = ["export", tmp_path / "planner", "--role", "planner", "--step", 2, "--out", tmp_path / "models"]
    assert apex(*export) == 0
    shutil.rmtree(tmp_path / "models")
    zero(tmp_path / "planner/checkpoints/rl/step-000002/__0_0.distcp", 80000)
    assert apex(*export) == 2 and not (tmp_path / "models").exists()
    assert "__0_0.distcp: is damaged; take another step" in capsys.readouterr().err


def test_a_checkpoints_index_runs_no_code(checkpoints, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    drop_checksums(folder := tmp_path / "step-000002")
    (folder / ".metadata").write_bytes(pickle.dumps(Call()).ljust((folder / ".metadata").stat().st_size))
    with pytest.raises(InputError, match="is damaged"):
        checkpoints.load(2, {"w0": torch.zeros(9000)})
    assert not (tmp_path / "ran").exists()
