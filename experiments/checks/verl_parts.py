"""Run verl's data set class, reward loader and reward manager on an export, and compare its rewards with ours.

  python -m experiments.checks.verl_parts VERL_PYTHON [RUN] [KEY=VALUE ...]

VERL_PYTHON is the interpreter of an environment that has verl. It runs `verl_side.py`, and starts no Ray.
"""

import argparse
import json
import math
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import apex
from apex.config.overrides import split_folder
from apex.runs.exporting.verl import export_for_verl

_QUESTIONS = 16


def main(python: str, arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder, apex.load_environment(*arguments) as environment:
        _, command = export_for_verl(*split_folder(arguments), None, Path(folder, "export"))
        examples = {key: example for key, example in environment.examples("train").items() if example.plan}
        replies = {key: "\n".join(examples[key].plan.steps) for key in list(examples)[:_QUESTIONS]}  # type: ignore[union-attr]
        step = environment.total_steps
        ours = environment.score(list(replies), list(replies.values()), step)
        serve = [sys.executable, "-m", "apex", "serve", *arguments, "--port", "0"]
        with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                url = server.stdout.readline().strip().rpartition("/")[0]
                overrides = shlex.split(command.replace("\\\n", "").replace("http://127.0.0.1:8000", url))[3:]
                task = {"overrides": [*overrides, f"+data.cache_dir={folder}"], "replies": replies, "updates": step - 1}
                Path(folder, "task.json").write_text(json.dumps(task), encoding="utf-8")
                subprocess.run([python, Path(__file__).with_name("verl_side.py"), folder], check=True)
            finally:
                server.terminate()
        theirs = json.loads(Path(folder, "rewards.json").read_text(encoding="utf-8"))
    gap = max(math.fabs(score.total - theirs[key]) for key, score in zip(replies, ours, strict=True))
    print(f"{len(replies)} replies earn {sum(theirs.values()) / len(theirs):.3f} in verl; the largest gap is {gap:.1e}")
    return int(gap > 1e-3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", metavar="VERL_PYTHON")
    parser.add_argument("arguments", nargs="+", metavar="ARGUMENT", help="of apex.load_environment")
    options = parser.parse_args()
    sys.exit(main(options.python, options.arguments))
