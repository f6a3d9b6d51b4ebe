"""Make what this version stores, tiny, for later versions to open. Run it once for each release:

python tests/released/store.py

It writes VERSION.tar.xz beside itself. Every tensor of its model is 0, and stays so in training: it holds no weights.
"""

import json
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from apex import __version__
from apex.agents.controller import LearnedController
from apex.cli.main import main
from apex.config.compose import compose
from apex.core.control import Move, Signals
from apex.runs.folder import RunFolder
from apex.runs.pipeline import train
from apex.runs.record import command
from apex.runs.resuming import continued

HOME = "@HOME@"
"""Stands for the folder that the archive is unpacked in."""
SMALL = [
    *("data=small_world", "data.train_size=8", "data.val_size=2", "data.eval_size=3", "runtime=inline"),
    *("planner.model=zero", "planner.max_new_tokens=4", "planner.max_steps=2", "planner.sft.epochs=1"),
    *("executor.model=zero", "executor.max_new_tokens=4", "executor.check_steps=2", "executor.passages=1"),
    *("reward=outcome", "evaluation.plan_metrics.plan_f1=null", "logging.tensorboard=false"),
]
RUNS = {
    "planner": [*SMALL, "rl.steps=2", "rl.questions=2", "rl.samples=2", "method=gold_plan", "cache=exact"],
    "trimmed": [*SMALL, "rl.steps=2", "rl.questions=2", "rl.samples=2", "rl.validate_every=0"],
    "pro_step": [
        *("experiment=pro_step", *SMALL, "stepwise.max_new_tokens=4", "tree.questions=2", "tree.iterations=2"),
        *("prm.prompts.max_new_tokens=20", "decider=t5", "decider.model=zero", "decider.cases=2"),
    ],
}
CORPUS = [{"title": "Starborn", "text": "Redwood directed it."}, {"title": "Redwood", "text": "Born in Millwall."}]


def zero_model(folder):
    """Whatever it is asked, it writes its first token again and again."""
    alphabet = [*sorted(pre_tokenizers.ByteLevel.alphabet(), key=lambda c: (c != "x", c)), "<end>"]
    bpe = Tokenizer(models.BPE({char: number for number, char in enumerate(alphabet)}, []))
    bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    hf.PreTrainedTokenizerFast(tokenizer_object=bpe, eos_token="<end>", pad_token="<end>").save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    network = hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=257, eos_token_id=256, pad_token_id=256, **sizes))
    for weight in network.parameters():
        torch.nn.init.zeros_(weight)
    network.save_pretrained(folder)


def train_in(home, name, overrides):
    """The config is composed elsewhere, so that `zero` stays a name, and no stage's key holds a path."""
    values = compose([*overrides, f"out={name}"])
    with chdir(home):
        return train(continued(RunFolder(Path(name)), values, overrides, None), command=command("train", overrides))


def rewrite(home, old, new):
    for path in home.rglob("*"):
        if path.suffix in (".json", ".yaml") and old in (text := path.read_text()):
            path.unlink()  # It may be a hard link.
            path.write_text(text.replace(old, new))


def store(home):
    zero_model(home / "zero")
    for name, overrides in RUNS.items():
        train_in(home, name, overrides)
    scores = [float(move == Move.AGAIN) for move in Move]
    LearnedController([([[0.0] * len(Signals._fields)] * len(Move), scores)]).save(home / "controller")
    (home / "commands.json").write_text(json.dumps(RUNS))
    (home / "corpus.jsonl").write_text("".join(json.dumps(row) + "\n" for row in CORPUS))
    with chdir(home):
        assert main(["index", "corpus.jsonl", "retriever=hybrid", "out=index"]) == 0
        assert main(["compare", *RUNS, "out=comparison", "--name", "trimmed", "Ours"]) == 0
        assert main(["export", "pro_step", "--out", "exported"]) == 0
        assert main(["export", "trimmed", "--out", "agent"]) == 0
    rewrite(home, str(home), HOME)


def kept(entry):
    entry.mtime, entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, 0, "", ""
    return None if entry.name.endswith((".html", ".pdf", ".svg", ".lock")) else entry


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store(Path(folder).resolve())
        with tarfile.open(Path(__file__).with_name(f"{__version__}.tar.xz"), "x:xz") as archive:
            archive.add(folder, ".", filter=kept)
