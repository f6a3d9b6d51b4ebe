"""Every public name, config key, command and route, one to a line. To list new ones:

python tests/released/surface.py
"""

import argparse
import inspect
import re
from dataclasses import is_dataclass
from importlib import import_module
from itertools import filterfalse
from pathlib import Path

import yaml

from apex.cli.main import COMMANDS
from apex.config.compose import CONF, flatten
from apex.config.schema import Config
from apex.runs.folder import RunFolder
from envs.retrieval.server import application

LISTED = Path(__file__).with_name("surface.txt")
PACKAGES = (
    "apex.core apex.models apex.agents apex.training apex.runs apex.runs.stages envs envs.datasets envs.retrieval"
)
PACKAGES += " envs.gym_env envs.multi_agent rewards"
RUN = ("values", "data", "folder", "folder.path", "folder.model")
"""The public part of `Run`."""
INTERNAL = re.compile(
    r" team=|\.(DeciderPrompts\.on_|(ListFormat|PrmPrompts|StepperPrompts)\.\w+[( ]|ExecutorSettings\.may_recall"
    r"|StepperSettings\.answer_prompts|Stepper\.|SearchExecutor\.advance|Problem\.with_evidence|Verdict\.(read|spell)"
    r"|Manner\.key|LanguageModel\.without_autocast|Weighted\.(positions|usable))"
)
"""What the package's own modules ask of each other through a public class. It may change."""


def signature(name, function):
    """One line has the required arguments. Each other has a line with its place, so a new one takes none away."""
    arguments = [argument for argument in inspect.signature(function).parameters.values() if argument.name != "self"]
    yield f"{name}({', '.join(argument.name for argument in arguments if argument.default is argument.empty)})"
    for place, argument in enumerate(arguments):
        if argument.default is not argument.empty:
            yield f"{name} {argument.name}=" + ("" if argument.kind == argument.KEYWORD_ONLY else f" at {place}")


def names():
    for package in map(import_module, PACKAGES.split()):
        for key in package.__all__:
            name, value = f"{package.__name__}.{key}", getattr(package, key)
            if key == "Run":
                parts = {*value.__dataclass_fields__, *(f"folder.{part}" for part in dir(RunFolder(Path())))}
                yield from (f"{name}.{field}" for field in RUN if field in parts)
            elif inspect.isclass(value):
                yield from members(name, value, stage=package.__name__.endswith("stages") and key != "Stage")
            else:
                yield from signature(name, value) if inspect.isfunction(value) else [name]


def members(name, kind, stage):
    """Of a built-in stage, only the name and the arguments are public."""
    ours = [base for base in kind.__mro__ if re.match(r"(apex|envs|rewards)\b", base.__module__)]
    protocol = getattr(kind, "_is_protocol", False)
    built = not protocol and any({"__init__", "_fields"} & vars(b).keys() for b in ours)
    yield from signature(name, kind) if built else [name]
    declared = (key for base in ours if not is_dataclass(base) for key in inspect.get_annotations(base))
    keys = {*declared, *(key for base in ours for key in vars(base))}
    for key in () if stage else {key for key in keys if not key.startswith("_")}:
        member = getattr(kind, key, None)
        own = inspect.isfunction(member) or inspect.ismethod(member)
        yield from signature(f"{name}.{key}", member) if own else [f"{name}.{key}"]


def schema_keys(node, definitions, prefix=""):
    node = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node
    for choice in node.get("anyOf", ()):
        yield from schema_keys(choice, definitions, prefix)
    if isinstance(node.get("additionalProperties"), dict):
        yield from schema_keys(node["additionalProperties"], definitions, f"{prefix}NAME.")
    for key, inner in node.get("properties", {}).items():
        yield f"key {prefix}{key}"
        yield from schema_keys(inner, definitions, f"{prefix}{key}.")


def config():
    """The keys of a node that has a `_target_` are that target's arguments, which `names` lists."""
    schema = Config.model_json_schema()
    yield from schema_keys(schema, schema["$defs"])
    yield from (f"option {path.parent.name}={path.stem}" for path in CONF.glob("*/*.yaml"))
    for path in CONF.glob("reward/*.yaml"):
        yield from (f"term {path.stem}: {name}" for name in yaml.safe_load(path.read_text())["terms"])


def targets():
    for path in CONF.rglob("*.yaml"):
        yield from (value for key, value in flatten(yaml.safe_load(path.read_text())) if key.endswith("_target_"))


def commands():
    for name in COMMANDS:
        import_module(f"apex.cli.{name}").configure(parser := argparse.ArgumentParser(add_help=False))
        yield f"command {name}"
        yield from (f"command {name} {option}" for action in parser._actions for option in action.option_strings)


def routes():
    return (f"route {method} {r.path}" for r in application(None, 1, 1, 1, "").routes for method in r.methods)


def surface():
    return {*filterfalse(INTERNAL.search, names()), *config(), *commands(), *routes()}


def listed():
    return set(LISTED.read_text().splitlines()) if LISTED.exists() else set()


if __name__ == "__main__":
    LISTED.write_text("".join(f"{line}\n" for line in sorted(listed() | surface())))
