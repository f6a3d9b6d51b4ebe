"""The recipes of the stepwise methods and of DecisionRank, end to end on tiny models."""

import pytest
from apex.runs.idle import idle_warnings
from conftest import apex, continuing, read_lines, results, same_weights
from safetensors.torch import load_file, save_file

from apex.config.compose import CONF, compose
from apex.config.schema import validate
from apex.runs.folder import RunFolder
from apex.runs.sweeps.grid import grid

SMALL = (
    *("data=small_world", "data.train_size=16", "data.eval_size=4", "runtime=inline", "planner.max_steps=2"),
    *("executor.max_new_tokens=4", "executor.check_steps=0", "executor.passages=1", "executor.sft.share=0.3"),
    *("planner.sft.share=1", "planner.sft.epochs=1", "reward=outcome", "evaluation.plan_metrics.plan_f1=null"),
    *("rl.steps=0", "logging.tensorboard=false"),
)
ASKING = ("stepwise.max_new_tokens=24", "planner.sft.epochs=15", "planner.sft.optimizer.learning_rate=1e-2")
ASKING += ("planner.sft.tuning.embeddings=true",)


@pytest.fixture(scope="module")
def train(tiny_folder, tmp_path_factory):
    def run(experiment, *overrides):
        out, model = tmp_path_factory.mktemp("runs") / "run", tiny_folder("llama")
        own = [text.format(model) for text in ("planner.model={}", "executor.model={}", *overrides)]
        assert apex("train", f"experiment={experiment}", *SMALL, *own, f"out={out}") == 0
        return out

    return run


def stages(out):
    return {name: entry["summary"] for name, entry in RunFolder(out).manifest()["stages"].items()}


def test_corag_samples_on_unseen_questions_trains_both_models_and_plots_its_decodings(train):
    chains = ("questions=4", "samples=2", "reached_only=false", "sub_answers=1")
    out = train("corag", *ASKING, *(f"chains.{key}" for key in chains))
    rows, done = results(out)["sets"]["eval"]["rows"], stages(out)
    assert {"single_shot", "warm_start", "corag", "corag_best_of_4", "corag_tree"} <= rows.keys()
    assert rows["corag_best_of_4"]["tokens"] > rows["corag"]["tokens"] > 0
    assert (done["warm_start"]["questions"], len(read_lines(out / "chains.jsonl"))) == (12, 4)
    for before, after in (("warm_start", "planner"), ("warm_reader", "executor")):
        assert not same_weights(out / "models" / before, out / "models" / after)
    assert "F1 against tokens spent" in (out / "report.html").read_text()


def test_deft_calibrates_its_decider_and_lends_it_to_another_runs_cache(train, run, tmp_path, capsys):
    sizes = ("decider.cases=6", "sieves.decider.depth=2", "sieves.decider.retry=3")
    out = train("deft", *ASKING, "decider.model={}", *sizes)
    found = results(out)
    assert max(stages(out)["decider"]["labels"].values()) == 6
    assert found["decider"].keys() == {"relevant", "suffices", "enough", "same"}
    assert {"single_shot", "deft"} <= found["sets"]["eval"]["rows"].keys() and found["sets"]["eval"]["cache"]["lookups"]
    cache = found["sets"]["eval"]["cache"]  # So small a val cannot show that semantic hits are safe.
    assert (out / "cache_calibration.json").is_file() and cache["calibration"]["threshold"] is None
    assert cache["semantic"]["hits"] == cache["judge_calls"] == 0
    assert apex("ask", out, "Who directed Starborn?") == 0 and "Answer:" in capsys.readouterr().out
    assert apex("eval", f"run={out}", "method=planner", f"out={tmp_path / 'no'}") == 2
    assert "asks step by step" in capsys.readouterr().err
    assert apex("eval", f"run={run}", "cache=semantic", f"out={tmp_path / 'no'}") == 2
    assert "cache.semantic.decider=RUN" in capsys.readouterr().err and not (tmp_path / "no").exists()

    def hits(name, source, *more):
        shared = ("cache=semantic", f"cache.semantic.decider={out}", "cache.semantic.threshold=1")
        options = (*shared, f"cache.path={tmp_path / 'shared'}", "method=gold_plan", "evaluation.blame=false", *more)
        assert apex("eval", f"run={source}", *options, f"out={tmp_path / name}") == 0
        return results(tmp_path / name)["sets"]["eval"]["cache"]["exact"]["hits"]

    own_models = hits("first", out)
    assert hits("again", out) > own_models
    tensors = load_file(weights := out / "models" / "executor" / "model.safetensors")
    save_file({name: 1.000001 * tensor for name, tensor in tensors.items()}, weights, {"format": "pt"})
    assert hits("other_weights", out) == own_models
    assert (
        apex("export", out, "--out", tmp_path / "models") == 0 and (tmp_path / "models/decider/decider.json").exists()
    )


def test_the_stepwise_planner_trains_by_grpo(train, tmp_path):
    rl = ("rl.steps=2", "rl.questions=4", "rl.samples=4", "rl.validate_every=0")
    term = ("_target_=rewards.Weighted", "term._target_=rewards.Structure")
    rl += tuple(f"+reward.terms.structure.{key}" for key in term)
    out = train("stepwise", *ASKING, *rl)
    lines = [line for line in RunFolder(out).read_metrics() if line["stage"] == "rl"]
    assert all("reward/structure" in line and "reward/answer" in line for line in lines) and len(lines) == 2
    assert not same_weights(out / "models" / "warm_start", out / "models" / "planner")
    assert "stepwise - warm_start" in results(out)["sets"]["eval"]["differences"]
    assert apex("eval", f"run={out}", "planner.max_steps=1", f"out={tmp_path}") == 0
    assert {len(line["steps"]) for line in read_lines(tmp_path / "predictions/eval/stepwise.jsonl")} == {1}


@pytest.mark.parametrize("planning", [(), ("stepwise=t5", "method=stepwise", "stepwise.max_new_tokens=24")])
def test_joint_rl_trains_one_model_for_both_levels(train, planning, tmp_path):
    rl = ("rl.steps=2", "rl.questions=4", "rl.samples=4", "rl.validate_every=0", "evaluation.blame=false")
    rl += tuple(
        f"+reward.terms.structure.{k}" for k in ("_target_=rewards.Weighted", "term._target_=rewards.Structure")
    )
    out = train("joint", *ASKING[1:], *planning, *rl)
    models, done = out / "models", stages(out)
    assert "executor" not in done and done["warm_start"]["executor"]["questions"]
    assert same_weights(models / "planner", models / "executor")
    assert not same_weights(models / "planner", models / "warm_start")
    row = "stepwise" if planning else "joint"
    assert f"{row} - warm_start" in results(out)["sets"]["eval"]["differences"]
    assert apex("eval", f"run={out}", f"out={tmp_path}") == 0
    own, again = (read_lines(run / f"predictions/eval/{row}.jsonl") for run in (out, tmp_path))
    assert [line["steps"] for line in own] == [line["steps"] for line in again]


def test_pro_step_trains_a_prm_and_a_planner_and_lends_the_prm(train, tmp_path, capsys):
    sizes = ("tree.questions=4", "tree.iterations=4", "tree.margin=1e-9", "tree.min_f1=0", "evaluation.blame=false")
    prm = ("prm.prompts.max_new_tokens=32", "prm.critique.line=ok", "prm.sft.share=0.5", "prm.sft.epochs=6")
    out = train("pro_step", *ASKING, *sizes, *prm, "prm.sft.optimizer.learning_rate=1e-2")
    found, done = results(out), stages(out)
    assert "lucky" in found["sets"]["eval"]["differences"]["pro_step - warm_start"]
    assert found["prm"]["cases"]["all"]["bad"] and "process reward model" in (out / "report.html").read_text()
    pairs = [pair for line in read_lines(out / "pairs.jsonl") for pair in line["pairs"]]
    assert len(pairs) == done["dpo"]["pairs"] and all(p["chosen"]["value"] > p["rejected"]["value"] for p in pairs)
    assert same_weights(out / "models/warm_start", out / "models/planner") == (not pairs)
    assert apex("eval", f"run={out}", "method=best_of_n", "method.agent.samples=2", f"out={tmp_path / 'best'}") == 0
    rows = results(tmp_path / "best")["sets"]["eval"]["rows"] | found["sets"]["eval"]["rows"]
    assert rows["best_of_n"]["tokens"] > rows["pro_step"]["tokens"]
    assert apex("export", out, "--out", tmp_path / "models") == 0
    term = {"_target_": "rewards.Weighted", "term._target_": "rewards.Process"}
    term |= {"term.judge._target_": "apex.methods.pro_step.StoredPrm", "term.judge.model": tmp_path / "models/prm"}
    rl = ("rl.steps=1", "rl.questions=2", "rl.samples=2", "rl.validate_every=0", "evaluation.blame=false")
    lent = train("stepwise", *continuing(out), *rl, *(f"+reward.terms.process.{k}={v}" for k, v in term.items()))
    assert "reward/process" in RunFolder(lent).read_metrics()[-1]
    leaking = ("data=small_world", "credit=isolated", "reward=process", f"reward.terms.process.term.judge.model={out}")
    assert apex("train", *leaking, f"out={tmp_path / 'no'}") == 2
    assert "PRM must not see them" in capsys.readouterr().err and not (tmp_path / "no").exists()


def test_decision_rank_trains_teacher_and_student_and_measures_them(train):
    rows = (
        "+evaluation.rows.sifted.agent._target_=apex.agents.GoldPlan",
        "+evaluation.rows.sifted.sieve=ranker",
        "+evaluation.rows.sifted.planner=null",
    )
    models = ("ranking.teacher.model={}", "ranking.student.model=null")
    out = train("decision_rank", *models, *rows, "ranking.lists.depth=3", "ranking.check_steps=4")
    found = results(out)
    assert list(found["rerankers"]["rows"]) == ["retriever", "teacher", "decision_rank", "cross_encoder"]
    assert all(stages(out)[name]["steps"] for name in ("rank_teacher", "ranker"))
    assert not same_weights(out / "models/rank_teacher", out / "models/ranker")
    plain, *_ = orders = found["rerankers"]["rows"].values()
    assert [row["gain"] for row in orders] == pytest.approx([row["ndcg"] - plain["ndcg"] for row in orders])
    rows = found["sets"]["eval"]["rows"]
    assert {"single_shot", "decision_rank"} <= rows.keys() and rows["sifted"]["calls"] > rows["gold_plan"]["calls"]


def musique(name):
    files = ["data.train=[a.jsonl,b.jsonl]", "data.eval=c.jsonl"]
    return compose([f"experiment=musique_{name}", *files], CONF.parent / "experiments/studies/conf")


@pytest.mark.parametrize("name", ["corag", "deft", "cache", "rank"])
def test_a_musique_recipe_is_valid(name):
    assert validate(musique(name)).name == f"musique_{name}"


@pytest.mark.parametrize(("name", "rival"), [("corag", "table"), ("deft", "table"), ("cache", "small")])
def test_a_musique_recipe_has_its_rivals_executor_and_retriever(name, rival):
    own, rivals = musique(name), musique(rival)
    assert all(own[key] == rivals[key] for key in ("executor", "retriever", "val"))


def test_replan_trains_a_replanner_and_is_paired_with_the_planner(train, run, tmp_path, caplog):
    out = train("smoke", "method=replan")
    assert stages(out)["replanner"]["steps"] and "replanner" not in stages(run)
    assert "replan - planner" in results(out)["sets"]["eval"]["differences"]
    assert apex("eval", f"run={run}", "method=replan", "evaluation.blame=false", f"out={tmp_path}") == 0
    assert list(results(tmp_path)["sets"]["eval"]["rows"]) == ["replan"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("method=corag", "train with experiment=corag"),
        ("method=decision_rank", "needs the sieve ranker"),
        ("experiment=deft decider=null cache=null", "needs a decision model"),
        ("experiment=deft method=stepwise", "taught `stop`"),
        ("cache=exact cache.path=/dev/null/cache", "cannot be made"),
        ("experiment=stepwise credit=isolated", "needs whole plans"),
        ("experiment=pro_step credit=isolated", "PRO-Step is not"),
        ("experiment=pro_step prm=null prm_judge=torch prm_judge.model=m", "labels steps for a PRM"),
        ("experiment=joint controller=ppo", "drop the controller"),
        ("experiment=joint algorithm=more_sft", "use credit=decoupled"),
        ("experiment=pro_step algorithm=more_sft", "this recipe has none"),
        ("experiment=corag algorithm=more_sft", "this recipe has none"),
        ("algorithm=more_sft planner_stage.epochs=many", "planner_stage.epochs is 'many'"),
        ("experiment=joint engine=http engine.url=http://127.0.0.1:1 engine.model=m", "drop engine=http"),
        ("method=joint", "needs credit=joint"),
        ("experiment=stepwise method=pro_step", "needs its trees"),
        ("experiment=pro_step credit=joint", "credit=decoupled"),
        ("experiment=pro_step tree.branching=1", "tree.branching must be 2 or more"),
        ("experiment=pro_step prm.prompts.step=x", "prm.prompts.step must contain"),
        ("experiment=stepwise method=best_of_n", "train with experiment=pro_step"),
        ("method=best_of_n", "train with experiment=pro_step"),
        ("experiment=joint stepwise=t5", "use method=stepwise"),
        ("prm=t5", "use experiment=pro_step"),
        ("reward=process reward.terms.process.term.judge.model=nowhere", "holds no PRM"),
        ("experiment=corag chains.samples=0", "chains.samples must be above 0"),
        ("experiment=corag method.agent.decoding=beam", "method.agent.decoding is 'beam'"),
        ("experiment=deft method.agent.same=2", "method.agent.same is 2"),
        ("experiment=deft stepwise.prompts.next=x", "stepwise.prompts.next must contain"),
        ("experiment=decision_rank ranking.lists.depth=40", "ranking.lists.depth must be from 2 to 26"),
    ],
)
def test_a_method_that_lacks_its_parts_is_refused_before_anything_is_written(overrides, message, tmp_path, capsys):
    assert apex("train", "data=small_world", *overrides.split(), f"out={tmp_path / 'run'}") == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("overrides", "warned"),
    [
        ("experiment=pro_step algorithm=dapo rl.steps=0 dpo.beta=1", ["algorithm, rl.steps"]),
        ("experiment=corag rl.tuning.lora_rank=4 reward=outcome", ["rl.tuning.lora_rank", "reward"]),
        ("experiment=deft algorithm=dapo", ["algorithm"]),
        ("experiment=deft algorithm=dapo rl.steps=2", []),
        ("credit=joint executor.model=m executor.sft.epochs=1", ["executor.model"]),
        ("experiment=joint executor.sft.tuning.lora_rank=4", ["executor.sft.tuning.lora_rank"]),
        ("algorithm=dapo rl.steps=0 executor.model=m", []),
    ],
)
def test_an_override_that_the_recipe_does_not_train_by_is_named(overrides, warned):
    found = idle_warnings(overrides.split(), validate(compose(overrides.split())))
    assert [warning.partition(":")[0] for warning in found] == warned


def test_train_and_compare_warn_of_an_idle_override_once_for_each_arm_that_it_does_not_act_in(tmp_path, capsys):
    assert apex("train", "credit=joint", "executor.model=m", "data.train_size=0", f"out={tmp_path}") == 2
    assert "warning: executor.model: no effect" in capsys.readouterr().err
    grid(["credit=decoupled,joint", "executor.model=m", "seed=0,1"])
    assert [line.split(": ")[1] for line in capsys.readouterr().err.splitlines()] == ["[credit=joint] executor.model"]
