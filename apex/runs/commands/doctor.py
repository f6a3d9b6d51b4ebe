"""`apex doctor`: what this machine and a cluster have, and what is in the way."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

import apex
from apex.config.compose import Values
from apex.core import InputError
from apex.io.nvidia import query_gpus

if TYPE_CHECKING:
    from apex.cluster.engines import EngineMaker

_OURS = "apex-searcher"
_Owners = Mapping[str, list[str]]
"""The distributions that install each package. Finding them takes a scan of all that is installed."""
_PACKAGES = ("apex", "envs", "rewards")
_ANSWER_SECONDS = 120
_GIB = 2**30


@dataclass(frozen=True)
class Finding:
    """The result of one check."""

    name: str
    status: Literal["ok", "absent", "problem"]
    """How it went. `absent` is for something that only some configs need."""
    detail: str


def examine(values: Values, card_gb: float | None = None) -> Iterator[Finding]:
    """Yield a finding for each check. `values` is the config that is to run, on GPUs of `card_gb` if given."""
    owners = metadata.packages_distributions()
    is_here, address = not card_gb, values["runtime"]["address"]
    needs_a_gpu = is_here and not address and values["runtime"]["device"] == "cuda"
    yield from (_names(owners), _gpus(needs_a_gpu), _java(), _vllm(owners), _rllib(owners))
    cards: list[int] = []
    try:
        yield _cluster(values if address else _on_any_device(values), cards)
    except InputError as error:
        yield Finding("cluster", "problem", str(error))
    card = int(card_gb * _GIB) if card_gb else min(cards, default=0) if address else _own_card()
    try:
        yield from _needs(values, card, is_here)
    except InputError as error:
        yield Finding("memory", "absent", f"no estimate: {error}")


def _names(owners: _Owners) -> Finding:
    here, home = Path.cwd(), Path(apex.__file__).resolve().parents[1]
    for package in _PACKAGES:
        if others := sorted({name for name in owners.get(package, ()) if name.replace("_", "-") != _OURS}):
            fix = "install apex-searcher in a virtual environment of its own"
            return Finding("package names", "problem", f"{', '.join(others)} also installs `{package}`; {fix}")
    for path in (here / name for package in _PACKAGES for name in (f"{package}.py", f"{package}/__init__.py")):
        if path.is_file() and here.resolve() != home:
            effect = "shadows our package in a notebook, though not for the apex command; rename it"
            return Finding("package names", "problem", f"{path} {effect}")
    return Finding("package names", "ok", f"nothing else is named {', '.join(_PACKAGES)}")


def _own_card() -> int:
    import torch

    from apex.models.memory import device_memory

    return device_memory(torch.device("cuda")) if torch.cuda.is_available() else 0


def _gpus(needed: bool) -> Finding:
    import torch

    from apex.models.no_gpu import why_no_gpu

    cards = [torch.cuda.get_device_properties(number) for number in range(torch.cuda.device_count())]
    if cards:
        shown = "; ".join(f"{card.name}, {card.total_memory / _GIB:.0f} GiB" for card in cards)
        return Finding("GPUs", "ok", f"{shown}; torch {torch.__version__}")
    if needed or query_gpus("name"):
        return Finding("GPUs", "problem", f"torch can use none: {why_no_gpu()}")
    return Finding("GPUs", "absent", f"torch {torch.__version__} runs on {torch.get_num_threads()} CPU threads")


def _java() -> Finding:
    home = os.environ.get("JAVA_HOME")
    found = re.search(r'version "(\d+)', _output(str(Path(home, "bin", "java")) if home else "java", "-version"))
    if found and int(found[1]) >= 21:
        return Finding("Java", "ok", f"version {found[1]}")
    has = f"version {found[1]}" if found else "none"
    return Finding("Java", "absent", f"{has}; retriever=pyserini needs 21 or newer, on the PATH or in JAVA_HOME")


def _vllm(owners: _Owners) -> Finding:
    from apex.models.vllm_engine import INSTALL

    if not (version := _version("vllm", owners)):
        return Finding("vLLM", "absent", f"engine=vllm needs it; {INSTALL}")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (0, 32):
        return Finding("vLLM", "problem", f"version {version} is too old; {INSTALL}")
    return Finding("vLLM", "ok", f"version {version}")


def _rllib(owners: _Owners) -> Finding:
    if _version("gymnasium", owners) and _version("dm_tree", owners):
        return Finding("RLlib", "ok", f"Ray {_version('ray', owners)}, Gymnasium {_version('gymnasium', owners)}")
    return Finding("RLlib", "absent", f"controller=ppo needs pip install '{_OURS}[rllib]'")


def _needs(values: Values, card: int, is_here: bool) -> Iterator[Finding]:
    """Yield the estimates for GPUs of `card` bytes, which is 0 if that is unknown."""
    from apex.config.schema import validate
    from apex.models.memory import ModelSize
    from apex.runs.estimates import Estimate
    from apex.runs.folder import RunFolder
    from apex.runs.models import starting_model
    from apex.runs.resources import RunResources

    config, unused = validate(_on_any_device(values)), RunFolder(Path())
    models = {role: starting_model(getattr(config, role).model, role) for role in ("planner", "executor")}
    planner, executor = map(ModelSize.named, models.values())
    with ExitStack() as closing:
        resources = RunResources(config, unused, unused, closing)
    try:
        _check_vllm(resources.engines.planner, models["planner"], config.rl.tuning.lora_rank, is_here)
        _check_vllm(resources.engines.executor, models["executor"], 0, is_here)
    except InputError as error:
        yield Finding("engines", "problem", str(error))
    needs = Estimate(config, planner, executor, resources.workers.cluster.request, card or 80 * _GIB)
    phases = ", ".join(f"{size / _GIB:.0f} in {phase}" for phase, size in needs.memory().items())
    said = f"estimated for a GPU of {needs.card / _GIB:.0f} GiB: {phases}"
    faults = [
        f"vLLM needs {needed / _GIB:.1f} GiB for the {role}, and its share is {share / _GIB:.1f}"
        for role, (needed, share) in needs.vllm_shortfalls().items()
    ]
    if faults:
        faults.append("raise runtime.tensor_parallel, set runtime.placement=apart, or take smaller models")
    if max(needs.memory().values()) > needs.card:
        faults.append("set tuning.lora_rank=32 in each stage, or take smaller models")
    yield Finding("memory", ("problem" if card else "absent") if faults else "ok", "; ".join([said, *faults]))
    folder = Path(config.out or ".").expanduser().absolute()
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.is_dir())).free
    said = f"estimated {needs.disk() / 1e9:.0f} GB at most, without the index; {free / 1e9:.0f} GB are free"
    yield (
        Finding("disk", "ok", said) if needs.disk() <= free else Finding("disk", "problem", f"{said}; give another out")
    )


def _check_vllm(maker: "EngineMaker", model: str, lora_rank: int, is_here: bool) -> None:
    """Refuse what vLLM would. It need not be installed where the config is for another machine."""
    from apex.models import VllmEngine

    if maker.node.target is VllmEngine:
        engine = cast(VllmEngine, maker(model, lora_rank))
        engine.check_model()
        if is_here:
            engine.check()


def _on_any_device(values: Values) -> Values:
    """Return the config without its demand for a GPU, which has a finding of its own."""
    runtime = values["runtime"]
    return values | {"runtime": runtime | {"device": "auto"}} if runtime["device"] == "cuda" else values


def _cluster(values: Values, cards: list[int]) -> Finding:
    """Check Ray and its nodes, and add the memory of each of their GPUs to `cards`."""
    from apex.config.schema import validate
    from apex.runs.folder import RunFolder
    from apex.runs.resources import RunResources

    config, unused = validate(values), RunFolder(Path())
    with ExitStack() as closing:
        cluster = RunResources(config, unused, unused, closing).workers.cluster
        cluster.connect()
        import ray

        folder = Path(config.out or ".").expanduser().absolute()
        shared = next(path for path in (folder, *folder.parents) if path.is_dir()) if config.out else None
        nodes = [node for node in ray.nodes() if node["Alive"]]
        for node in nodes:
            on_it = ray.remote(num_cpus=0, label_selector={"ray.io/node-id": node["NodeID"]})(_inspector(shared))
            try:
                lack, own_cards = ray.get(on_it.remote(), timeout=_ANSWER_SECONDS)
                cards += own_cards if node["Resources"].get("GPU") else []
            except ray.exceptions.RayError as error:
                lack = f"runs no task ({type(error).__name__}); look at Ray's logs there"
            if lack:
                return Finding("cluster", "problem", f"the node {node['NodeManagerAddress']} {lack}")
        cluster.check()
        kind, where = cluster.connect(), config.runtime.address or "this machine"
        has = f"{len(nodes)} node{'s' * (len(nodes) > 1)} and {cluster.available()} {kind}s"
        return Finding("cluster", "ok", f"Ray on {where} has {has}; {cluster.request.describe(kind)}")


def _inspector(shared: Path | None) -> Callable[[], tuple[str, list[int]]]:
    """Return a function that says what a node lacks, and its GPUs' memory.

    It is pickled whole, so it runs without this package.
    """
    version, folder = apex.__version__, str(shared or "")

    def inspect() -> tuple[str, list[int]]:
        import os
        from importlib import import_module

        try:
            found = import_module("apex").__version__
        except (ImportError, AttributeError):
            found = "no version"
        if found != version:
            return f"has {found} of apex-searcher; install {version} there", []
        if folder and not os.access(folder, os.W_OK):
            return f"cannot write to {folder}; mount it there", []
        sizes = import_module("apex.io.nvidia").query_gpus("memory.total")
        return "", [int(mebibytes) * 2**20 for mebibytes in sizes if mebibytes.isdecimal()]

    return inspect


def _version(distribution: str, owners: _Owners) -> str:
    names = owners.get(distribution, [distribution])
    return next((found.version for name in names for found in metadata.distributions(name=name)), "")


def _output(program: str, option: str) -> str:
    if not shutil.which(program):
        return ""
    try:
        done = subprocess.run([program, option], capture_output=True, text=True, errors="replace", timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout + done.stderr
