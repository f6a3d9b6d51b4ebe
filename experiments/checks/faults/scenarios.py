"""Each takes a recipe's overrides and an empty folder, and returns what it saw."""

import ipaddress
import random
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from apex.cluster.ray_runtime import loopback_cluster
from apex.training import Checkpoints
from experiments.checks.faults.watching import APEX, Watched, ray_workers, untimed

_MB = 2**20


def driver_kills(recipe: Sequence[str], folder: Path, kills: int = 20, steps: int = 60) -> dict[str, Any]:
    """Half come at a random time from the start, and half at a random time after the next step. Every fifth also cuts
    the newest checkpoint short."""
    recipe = [*recipe, f"rl.steps={steps}", "runtime.checkpoint_every=1", "runtime.sft_checkpoint_every=5"]
    began, draw, out = time.monotonic(), random.Random(0), folder / "killed"
    with Watched(recipe, folder / "straight") as run:
        run.wait_for("rl", 1)
        start_up = time.monotonic() - began
        run.finish()
    kept, left, lost, cut, stages = Checkpoints(out / "checkpoints" / "rl", 1), list[str](), 0, 0, list[str]()
    for kill in range(1, kills + 1):
        good = (kept.latest() or {"step": 0})["step"]
        with Watched(recipe, out) as run:
            before = [line for line in run.folder.read_metrics() if line["stage"] == "rl" and line["step"] <= good]
            if kill > kills // 2:
                run.wait_for("rl", max(run.steps("rl"), default=0) + 1)
            time.sleep(draw.uniform(0, 0.5 if kill > kills // 2 else start_up / 2))
            if run.process.poll() is not None:
                raise RuntimeError(f"the run ended before kill {kill}; give it more steps:\n{run.log}")
            run.process.kill()
            run.process.wait()
            left += run.left_behind()
        stages += re.findall(r"(\w+): (?:starting|resuming)", run.log)[-1:] or ["start-up"]
        lost += sum(line not in run.folder.read_metrics() for line in before)  # A line done again has other times.
        if kill % 5 == 0 and len(kept.steps()) > 1:
            shard = max(max((out / "checkpoints" / "rl").glob("step-*")).glob("*.distcp"))
            shard.write_bytes(shard.read_bytes()[: shard.stat().st_size // 2])
            cut += 1
    with Watched(recipe, out) as run:
        run.finish()
        left += run.left_behind()
    counts = {stage: stages.count(stage) for stage in stages}
    return {"kills": counts, "cut_checkpoints": cut, "lost_steps": lost, "left_behind": left} | _same(out, "straight")


def full_disk(recipe: Sequence[str], folder: Path, step: int = 3) -> dict[str, Any]:
    """`folder/disk` must be a small file system of its own. Half a checkpoint's room is left, and later none at all."""
    recipe, said, out = [*recipe, "runtime.checkpoint_every=1"], [], folder / "disk" / "filled"
    for room in (0.5, 0):
        with Watched(recipe, out, log=folder / "filled.log") as run:
            run.wait_for("rl", max(run.steps("rl"), default=step - 1) + 1)
            with run.paused():
                spare = int(room * _size(min((out / "checkpoints" / "rl").glob("step-*"))))
                (out.parent / "ballast").write_bytes(bytes(shutil.disk_usage(out).free - spare))
            said.append([run.process.wait(300), run.log.splitlines()[-1].replace(str(out), "OUT")])
        (out.parent / "ballast").unlink()
    with Watched(recipe, out, log=folder / "filled.log") as run:
        run.finish()
    return {"said": said, "steps": run.steps("rl")}


def lost_workers(recipe: Sequence[str], folder: Path, wrapper: Sequence[str] = ()) -> dict[str, Any]:
    """On two nodes of one core each, RL loses a training worker, and then the second node."""
    head = {"num_cpus": 1, "_system_config": {"health_check_period_ms": 1000}}  # It then sees a dead node in 5 s.
    with loopback_cluster(head, {"num_cpus": 1}) as cluster:
        runtime = ["train_workers=2", "strategy=fsdp", "checkpoint_every=1", "wait_seconds=5"]
        recipe = [*recipe, *(f"runtime.{key}" for key in runtime), f"runtime.address={cluster.address}"]
        with Watched(recipe, folder / "out", wrapper) as run:
            run.wait_for("rl", 2)
            with run.paused():
                shards = len(list(min(run.folder.checkpoints("rl").glob("step-*")).glob("*.distcp")))
                first, trainers = run.folder.read_metrics()[-1], ray_workers("RayTrainWorker")
                trainers[-1].kill()
            run.wait_for("rl", first["step"] + 3)
            with run.paused():
                before = [line for line in run.folder.read_metrics() if line["stage"] == "rl"][:-1]
                cluster.remove_node(cluster.list_all_nodes()[-1], allow_graceful=False)
            run.finish()
        time.sleep(3)
        actors = [title for title in ("RayTrain", "Engine", "Environment", "Mailbox") if ray_workers(title)]
    return {
        "trainers": len(trainers),
        "shards": [shards, len(list(max(run.folder.checkpoints("rl").glob("step-*")).glob("*.distcp")))],
        "restarts": run.log.count("going on from the last checkpoint"),
        "steps": run.steps("rl"),
        "lost_steps": sum(line not in run.folder.read_metrics() for line in before),
        "left_behind": actors,
    }


def long_run(recipe: Sequence[str], folder: Path, steps: int = 500) -> dict[str, Any]:
    """At each fifth of the way: the memory of all the run's processes, and the room that checkpoints take."""
    rows = []
    with Watched([*recipe, f"rl.steps={steps + 5}", "runtime.checkpoint_every=2"], folder / "long") as run:
        for step in range(steps // 5, steps + 1, steps // 5):
            run.wait_for("rl", step)
            with run.paused():
                memory = sum(process.memory_full_info().pss for process in run.family())
                kept = list(run.folder.checkpoints("rl").glob("step-*"))
                sizes = {"memory_mb": memory, "checkpoints_mb": sum(map(_size, kept)), "out_mb": _size(run.folder.path)}
            rows.append({"step": step, "checkpoints": len(kept)} | {k: round(v / _MB, 1) for k, v in sizes.items()})
        run.finish()
    return {"rows": rows}


def traced(recipe: Sequence[str], folder: Path) -> dict[str, Any]:
    """Every address that any of the run's processes binds, connects or sends to."""
    trace = folder / "trace.txt"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect,sendto,sendmmsg", "-o", str(trace)]
    subprocess.run([*strace, APEX, "train", *recipe, f"out={folder / 'traced'}"], check=True, capture_output=True)
    pattern = r'(\w+)\(.*_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"'
    calls = re.findall(pattern, trace.read_text(errors="replace"))
    outside = {f"{call} {host}:{port}" for call, port, host in calls if not is_loopback(host)}
    return {"calls": len(calls), "not_loopback": sorted(outside)}


def open_addresses(run: Watched) -> set[str]:
    """Those of its sockets just now."""
    hosts = set()
    for process in run.family():
        with suppress(psutil.Error):
            hosts |= {end.ip for socket in process.net_connections() for end in (socket.laddr, socket.raddr) if end}
    return hosts


def is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback


def _same(out: Path, other: str) -> dict[str, bool]:
    weights = [(run / "models/planner/model.safetensors").read_bytes() for run in (out, out.with_name(other))]
    return {"same_metrics": untimed(out) == untimed(out.with_name(other)), "same_weights": weights[0] == weights[1]}


def _size(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total
