"""A quick case of each fault. `experiments.checks.faults` has the long ones."""

import subprocess

import pytest
from conftest import continuing, read_lines

from experiments.checks.faults import scenarios
from experiments.checks.faults.watching import Watched


@pytest.fixture
def rl_only(recipe, run):
    rows = [f"evaluation.rows.{row}=null" for row in ("single_shot", "warm_start", "gold_plan")]
    return [*recipe, *continuing(run), "reward=outcome", "evaluation.plan_metrics.plan_f1=null", *rows]


@pytest.mark.slow
def test_a_run_on_two_nodes_uses_a_plug_in_and_outlives_a_worker_and_a_node(rl_only, tmp_path):
    (plugin := tmp_path / "mine.py").write_text(
        f"from envs.retrieval import BM25\nopen({str(tmp_path / 'readers')!r}, 'a').write('.')\n"
        "class Fixed(BM25):\n    def search(self, queries, k): return super().search(['born'] * len(queries), k)\n"
    )
    recipe = [text for text in rl_only if text != "runtime=inline"]
    seen = scenarios.lost_workers([*recipe, f"retriever._target_='{plugin}:Fixed'", "rl.overlap=true"], tmp_path)
    expected = {"trainers": 2, "shards": [2, 1], "restarts": 2, "lost_steps": 0, "left_behind": []}
    assert seen == expected | {"steps": list(range(1, 9))}
    steps = [line["steps"][0] for line in read_lines(tmp_path / "out/predictions/eval/planner.jsonl") if line["steps"]]
    assert len({step["rounds"][0]["passages"][0]["id"] for step in steps}) == 1
    assert (tmp_path / "readers").read_text() == "." and not (tmp_path / "out/.scratch").exists()


@pytest.mark.slow
def test_a_full_disk_is_a_short_error_and_the_run_resumes(rl_only, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        # No checkpoint is dropped: one that the disk fills behind would make room for all the others.
        seen = scenarios.full_disk([*rl_only, "runtime.keep_checkpoints=8"], tmp_path)
    finally:
        subprocess.run(["umount", disk], check=True)
    assert all(status == 2 and "free some" in said for status, said in seen["said"]), seen
    assert seen["steps"] == list(range(1, 9))


def test_a_local_team_stays_on_loopback_and_dies_with_its_command(rl_only, tmp_path):
    endless = [*rl_only, "runtime.train_workers=2", "rl.steps=500", "runtime.checkpoint_every=1"]
    with Watched(endless, tmp_path / "out") as run:
        run.wait_for("rl", 5)
        hosts, kept = scenarios.open_addresses(run), list(run.folder.checkpoints("rl").glob("step-*"))
        assert hosts and all(map(scenarios.is_loopback, hosts)) and 2 <= len(kept) <= 3
        assert len(run.family()) > 5
        run.process.kill()
        run.process.wait()
        assert run.left_behind() == []
