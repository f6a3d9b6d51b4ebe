"""What the tests of whole recipes share: small settings, and ways to read what came of them."""

from dataclasses import fields

from conftest import apex

from apex.config.compose import compose
from apex.config.schema import validate
from apex.runs.folder import RunFolder
from apex.runs.recipe import idle_warnings

SMALL = (
    *(
        "data=small_world",
        "executor.composer_questions=4",
        "data.train_size=16",
        "data.eval_size=4",
        "runtime=inline",
        "planner.max_steps=2",
    ),
    *("executor.max_new_tokens=4", "executor.check_steps=0", "executor.passages=1", "executor.sft.share=0.3"),
    *("planner.sft.share=1", "planner.sft.epochs=1", "reward=outcome", "evaluation.plan_metrics.plan_f1=null"),
    *("rl.steps=0", "logging.tensorboard=false"),
)
ASKING = ("stepwise.max_new_tokens=24", "planner.sft.epochs=15", "planner.sft.optimizer.learning_rate=1e-2")
ASKING += ("planner.sft.tuning.embeddings=true",)


def configured(settings, experiment, section, **changes):
    """Build a class of settings from a recipe's section, with these changes."""
    values = compose([f"experiment={experiment}"])[section] | changes
    return settings(**{field.name: values[field.name] for field in fields(settings)})


def stages(out):
    return {name: entry["summary"] for name, entry in RunFolder(out).manifest()["stages"].items()}


def trained(out, model, experiment, *overrides):
    """Train a recipe with this model in every role, and return `out`. In an override, `{}` stands for the model."""
    own = [text.format(model) for text in ("planner.model={}", "executor.model={}", *overrides)]
    assert apex("train", f"experiment={experiment}", *SMALL, *own, f"out={out}") == 0
    return out


def refusal(overrides, folder, capsys):
    """Return the error of an `apex train` that must exit 2 before it writes anything."""
    assert apex("train", "data=small_world", *overrides.split(), f"out={folder / 'run'}") == 2
    assert not (folder / "run").exists()
    return capsys.readouterr().err


def idle(overrides):
    """Return the keys that each warning of an idle override names."""
    found = idle_warnings(overrides.split(), validate(compose(overrides.split())))
    return [warning.partition(":")[0] for warning in found]
