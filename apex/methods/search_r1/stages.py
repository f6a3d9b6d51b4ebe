"""The stages of Search-R1, which train one model on whole transcripts."""

from dataclasses import dataclass

from transformers import AutoConfig

from apex.core import Engine
from apex.core.errors import require
from apex.methods.search_r1.agent import SearchR1, TranscriptPolicy
from apex.methods.search_r1.demonstrations import transcript_demonstrations
from apex.models.loading import pretrained
from apex.models.text import TextCodec
from apex.rl.environment import PlanEnvironment
from apex.runs.stages import OneModelRl, Run, SftData, Stage, WarmStart, starting_model, training_share
from apex.training.gold_chains import has_chain


@dataclass(frozen=True)
class SearchR1Training:
    """The `transcripts` section, whose stages replace the warm start, the executor's SFT and RL."""

    agent: SearchR1

    def stages(self) -> list[Stage]:
        """Return its stages, in order."""
        return [TranscriptWarmStart(self.agent), TranscriptRl(self.agent)]


@dataclass
class TranscriptWarmStart(WarmStart):
    """A stage that fine-tunes the model on gold plans, written out as transcripts."""

    agent: SearchR1

    reads = (*WarmStart.reads, "transcripts", "index")
    replaces = ("warm_start", "executor", "executor_check")
    ignores = dict.fromkeys(
        ("executor", *(f"planner.{key}" for key in ("prompt", "chat", "parser", "max_new_tokens", "one_step_plans"))),
        "search_r1 has one model and one prompt; set planner.model, planner.sft.* and method.agent.*",
    )

    def check(self, run: Run) -> None:
        super().check(run)
        causal = not pretrained(AutoConfig, starting_model(run.config.planner.model, "planner")).is_encoder_decoder
        require(causal, "search_r1 needs a decoder-only model; add planner=chat")

    def examples(self, run: Run, start: str) -> SftData:
        usable, held = ([e for e in own if has_chain(e) and e.has_evidence] for own in (run.data.train, run.data.val))
        chosen = training_share(run, self.name, usable, run.config.planner.sft)
        retriever, codec = run.resources.retriever(), TextCodec.load(start)
        train, val = (transcript_demonstrations(own, self.agent, retriever, codec) for own in (chosen, held))
        return SftData(train, val, {"questions": len(chosen)})


@dataclass
class TranscriptRl(OneModelRl):
    """A stage that runs RL on whole transcripts."""

    agent: SearchR1

    def policy(self, run: Run, engine: Engine, environment: PlanEnvironment, compose: bool) -> TranscriptPolicy:
        return TranscriptPolicy(engine, self.agent, run.resources.retriever())
