"""Teams, seats and actors, on one real Ray with two nodes. Its GPUs are Ray's numbers only."""

import os
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from conftest import indexed

from apex.agents import SearchExecutor, execute
from apex.cluster.engines import EngineMaker
from apex.cluster.placement import Cluster
from apex.cluster.ray_engine import RayEngine, SharedWeights
from apex.cluster.ray_runtime import loopback_cluster
from apex.cluster.resource_request import ResourceRequest
from apex.config.compose import compose
from apex.config.schema import validate
from apex.core import Episode, InputError, Sampling, Task, Turn
from apex.io.corpus import StoredCorpus
from apex.models import LanguageModel, TorchEngine, Tuning
from apex.rl.engines import Engines
from apex.rl.records import Batch
from apex.rl.update import PolicyUpdate, UpdateSettings
from apex.training import (
    Checkpoints,
    Demonstration,
    DpoSettings,
    DpoTrainer,
    Learner,
    Optimizer,
    OptimizerSettings,
    Preference,
    SftSettings,
    SftTrainer,
    clipped_loss,
)
from envs import InlinePool, RayPool, SearchEnvironment
from envs.retrieval import BM25


@pytest.fixture(scope="module")
def address():
    with loopback_cluster({"num_cpus": 1, "num_gpus": 4}, {"num_cpus": 1, "num_gpus": 2}) as nodes:
        yield nodes.address


@pytest.fixture
def cluster(address):
    with ExitStack() as closing:

        def new(request, *overrides):
            return Cluster(validate(compose([f"runtime.address={address}", *overrides])).runtime, request, closing)

        yield new


def test_two_workers_end_with_the_weights_of_one(cluster, tiny_folder, tmp_path):
    """Shards are uneven, and in the last update one worker has none."""
    folders = {family: str(tiny_folder(family)) for family in ("llama", "t5")}
    optimizer = OptimizerSettings(1e-4, micro_batch_tokens=24)

    def never_empty(tokens):
        loss, metrics = clipped_loss(tokens)
        return loss, metrics | {"largest": tokens.advantages.max()}

    def trained(workers, family, rank, rl, checkpoints, precision="float32"):
        from apex.training.shards import whole

        model, tuning = LanguageModel.load(folders[family], "cpu", False, precision), Tuning(rank)
        if rl == "dpo":
            pairs = [
                Preference((Turn("", (5, n), (9,)), Turn("", (6, n), (20, 0))), (Turn("", (5, n), (8,)),))
                for n in (1, 2, 3)
            ]
            trainer = DpoTrainer(model, pairs, DpoSettings(optimizer, tuning, 2, batch_size=2), workers=workers)
            for step in (1, 2):
                trainer.step(step)
        elif rl:
            turns = [Turn("", (5, 6, 7 + n // 3), (20, 21 + n % 2, *range(30, 30 + 2 * n), 0)) for n in range(7)]
            model.tune(tuning)
            settings = UpdateSettings(optimizer, kl_weight=0.1, updates_per_batch=2)
            trainer = PolicyUpdate(model, settings, workers=workers, loss=never_empty)
            for step, batch in enumerate((turns, turns[:1]), 1):
                trainer(Batch(step, batch, [1.0, -0.5, -0.5, 0.0, 2.0, -2.0, 0.3][: len(batch)]))
        else:
            shown = [Demonstration(f"Question {n}?", "Who directed it? " * n) for n in range(1, 6)]
            trainer = SftTrainer(model, shown, shown[:1], SftSettings(optimizer, tuning, batch_size=3), workers=workers)
            for step in (1, 2):
                trainer.step(step)
                trainer.validate()
        Checkpoints(checkpoints, 1, workers=workers).save(2, trainer.optimizer.state(), dict)
        return {name: whole(tensor).clone().numpy() for name, tensor in trainer.optimizer.state().items()}

    cases = [("llama", 0, False), ("llama", 0, True), ("llama", 4, True), ("t5", 4, False), ("t5", 0, True)]
    cases.append(("llama", 0, "dpo"))
    halved = ("llama", 0, True, tmp_path / "halved", "bfloat16")

    def resumed_steps(workers):
        """Each worker's, after the last worker's shard of the newest checkpoint is damaged."""
        kept, shard = (
            Checkpoints(tmp_path / "damaged", 1, workers=workers),
            tmp_path / "damaged/step-000002/__1_0.distcp",
        )
        for step in (1, 2):
            kept.save(step, {name: torch.full((9000,), float(step)) for name in "ab"}, dict)
        before, data = kept.latest()["step"], shard.read_bytes()
        workers.all_gather("read")
        workers.from_main(lambda: shard.write_bytes(data[:8192] + bytes(4096) + data[12288:]))
        return workers.all_gather([before, kept.latest()["step"]])

    def work():
        from apex.training.torch_distributed import TorchDistributed

        assert resumed_steps(TorchDistributed("ddp")) == [[2, 1], [2, 1]]
        return {
            (strategy, *case): trained(TorchDistributed(strategy, bool(case[1])), *case, tmp_path / f"{strategy}{case}")
            for strategy in ("ddp", "fsdp")
            for case in cases
        } | {strategy: trained(TorchDistributed(strategy, True), *halved) for strategy in ("ddp", "fsdp")}

    placement = cluster(ResourceRequest(2, 0, 0, False), "runtime.device=cpu").placement()
    from apex.cluster.ray_train import on_workers

    def tensors(arrays):
        return {name: torch.tensor(array) for name, array in arrays.items()}

    with on_workers(lambda: SimpleNamespace(work=work), placement, tmp_path / "scratch") as workers:
        found = {key: tensors(arrays) for key, arrays in workers.work().items()}
    for name, tensor in tensors(trained(None, *halved)).items():
        for strategy in ("ddp", "fsdp") if name.startswith("exp_avg/") else ():
            assert (found[strategy][name] - tensor).norm() <= 0.05 * tensor.norm()
    for case in cases:
        alone = tensors(trained(None, *case, tmp_path / "alone"))
        start = LanguageModel.load(folders[case[0]], "cpu")
        start.tune(Tuning(case[1]))
        assert max((alone[f"weights/{n}"] - w).abs().max() for n, w in start.trainable().items()) > 1e-4
        for strategy in ("ddp", "fsdp"):
            torch.testing.assert_close(found[strategy, *case], alone, atol=1e-5, rtol=0)
            # Adam would hide a gradient that is off by a factor.
            moments = [[t for n, t in each.items() if "exp_avg/" in n] for each in (found[strategy, *case], alone)]
            torch.testing.assert_close(*moments, atol=1e-6, rtol=1e-3)
            loaded = {name: torch.zeros_like(tensor) for name, tensor in alone.items()}
            Checkpoints(tmp_path / f"{strategy}{case}", 1).load(2, loaded)
            torch.testing.assert_close(loaded, found[strategy, *case], atol=0, rtol=0)


@pytest.mark.parametrize(("count", "apart"), [(3, True), (3, False), (6, False)])
def test_each_process_lands_on_the_gpu_that_was_meant_for_it(cluster, count, apart):
    placement = cluster(ResourceRequest(count, 1, 2, apart)).placement()
    import ray
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

    @ray.remote(num_cpus=0)
    def gpu():
        return ray.get_runtime_context().get_node_id(), *ray.get_gpu_ids()

    scaling = placement.trainer.options  # Reserved as Ray Train does it.
    bundles = [scaling["resources_per_worker"]] * count
    group = ray.util.placement_group(bundles, bundle_label_selector=scaling["label_selector"])
    inside = [PlacementGroupSchedulingStrategy(group, i) for i in range(count)]
    trainers = set(
        ray.get([gpu.options(num_gpus=0.01, scheduling_strategy=way).remote() for way in inside], timeout=120)
    )
    others = set(ray.get([gpu.options(**place.options).remote() for place in placement.engines + placement.actors]))
    assert (len(trainers), len(others), len(trainers | others)) == (count, 3, 6 if apart else count)


def test_a_request_that_cannot_be_met_fails_with_the_arithmetic(cluster):
    with pytest.raises(InputError, match=r"4 for training \+ 1 for engines \+ 3 for actors = 8 GPUs, and Ray has 6"):
        cluster(ResourceRequest(4, 1, 3, True)).placement()
    with pytest.raises(InputError, match="so 4 runs at once need 8, and Ray has 6; lower --jobs"):
        cluster(ResourceRequest(2, 1, 1, False)).check(runs=4)
    cluster(ResourceRequest(0, 5, 0, True)).placement()
    with pytest.raises(InputError, match="= 2 GPUs, and after 0.5 s other jobs still leave"):
        cluster(ResourceRequest(2, 0, 0, False), "runtime.wait_seconds=0.5").placement()
    assert ResourceRequest(4, 1, 3, True).within(5) == ResourceRequest(2, 1, 2, True)
    assert [ResourceRequest(*d).sharers for d in ((4, 1, 3, True), (0, 0, 0, False), (2, 1, 4, False))] == [1, 3, 4]
    assert ResourceRequest(0, 0, 2, False).describe("CPU") == "runtime needs 1 CPU"


def test_an_actor_killed_mid_batch_restarts_and_changes_nothing(
    cluster, tiny_folder, world, executor_settings, tmp_path
):
    maker, folder = EngineMaker.of("engine", compose([])["engine"], "cpu", "auto"), str(tiny_folder("llama"))
    retriever, died = indexed(world.corpus, tmp_path), tmp_path / "died"

    class Dying(BM25):
        def __init__(self):
            super().__init__()
            self.open(StoredCorpus(tmp_path / "corpus"), tmp_path / "index")

        def search(self, queries, k):
            if not died.exists():
                died.touch()
                os.kill(os.getpid(), 9)
            return super().search(queries, k)

    def executor():
        return SearchExecutor(maker(folder), executor_settings)

    placement = cluster(ResourceRequest(0, 0, 1, False), "runtime.device=cpu").placement()
    pools = RayPool(executor, Dying, places=placement.actors), InlinePool(executor, lambda: retriever)
    found = [
        execute(SearchEnvironment(pool, 2), [Episode(e.question, e.plan) for e in world.val[:3]]) for pool in pools
    ]
    assert died.exists() and found[0] == found[1]


def test_engines_split_a_batch_and_one_that_restarts_has_the_new_weights(cluster, tiny, tiny_folder, tmp_path):
    model, placement = tiny("llama"), cluster(ResourceRequest(0, 2, 0, False), "runtime.device=cpu").placement()
    maker = EngineMaker.of("engine", compose([])["engine"], "cpu", "auto")
    engine = RayEngine(partial(maker, str(tiny_folder("llama"))), model.codec, placement.engines)
    asked = ["Who?", "Where was he born?", "When?"], Sampling(6, 1.0, samples=2, seed=3)

    def ids(source):
        return [reply.turn.ids for group in source.generate(*asked) for reply in group]

    old = ids(engine)
    model.tune(Tuning(4))
    with torch.no_grad():
        for weight in model.trainable().values():
            weight.normal_()
    Engines(copy=engine, folder=tmp_path).sync_weights(Learner(Optimizer(model, OptimizerSettings(1))))
    assert ids(engine) == ids(TorchEngine(model)) != old
    import ray

    ray.kill(engine.actors.handles[0], no_restart=False)
    assert ids(engine) == ids(TorchEngine(model))
    with pytest.raises(InputError, match="takes 2048 tokens"):
        engine.generate(asked[0], replace(asked[1], max_new_tokens=5000))


def test_a_whole_model_reaches_an_engine_in_memory_and_a_level_reaches_every_actor(
    cluster, tiny, tiny_folder, tmp_path
):
    model, placement = tiny("llama"), cluster(ResourceRequest(0, 1, 0, False), "runtime.device=cpu").placement()
    maker = EngineMaker.of("engine", compose([])["engine"], "cpu", "auto")
    engine = RayEngine(partial(maker, str(tiny_folder("llama"))), model.codec, placement.engines)
    with torch.no_grad():
        for weight in model.network.parameters():
            weight.normal_()
    engines = Engines(copy=engine, folder=tmp_path / "files", pack=SharedWeights.put)
    engines.sync_weights(Learner(Optimizer(model, OptimizerSettings(1))))
    engine.sleep()
    assert (
        engine.generate(["Who?"], Sampling(6))[0][0].turn.ids
        == TorchEngine(model).generate(["Who?"], Sampling(6))[0][0].turn.ids
    )
    assert not (tmp_path / "files").exists() and engine.actors.busy_seconds > 0
    halved = {"w": torch.rand(2, 3).bfloat16()}
    torch.testing.assert_close(SharedWeights.put(halved).get(), halved, atol=0, rtol=0)
    pool = SimpleNamespace(size=3)
    batches = SearchEnvironment(pool, 2)._batches(
        Task(text, question) for text, question in zip("abcdefgb", "11111112", strict=True)
    )
    assert ["".join(task.text for task in batch) for batch in batches] == ["ad", "bb", "cf", "g", "e"]


def test_an_engine_under_tensor_parallelism_is_shown_its_gpus_on_one_node(cluster):
    request = ResourceRequest(0, 3, 3, False, width=2)
    assert (request.least, request.sharers, replace(request, apart=True).least) == (6, 3, 12)
    placement = cluster(request).placement()
    shown = [sorted(spec.variables["CUDA_VISIBLE_DEVICES"].split(",")) for spec in placement.engines]
    assert sorted(shown) == [["0", "1"], ["0", "1"], ["2", "3"]]
