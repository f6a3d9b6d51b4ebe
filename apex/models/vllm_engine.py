"""`engine=vllm`: generation by vLLM, with token ids in and out."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from weakref import ref

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from apex.core import Completion, Prompt, Sampling, Turn
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.models.adapters import find_adapter
from apex.models.language_model import LanguageModel
from apex.models.loading import check_weights, free_memory, pretrained
from apex.models.text import TextCodec
from apex.models.updates import is_adapter

_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
"""The limits on an adapter's rank that vLLM takes."""
INSTALL = "run `make install-vllm` in the clone, and then .venv-vllm/bin/apex"
_running: dict["ref[VllmEngine]", Any] = {}
"""The `vllm.LLM` of each engine in this process. They are held here, since collecting one would shut it down."""


def _stop_all() -> None:
    """Shut down every `vllm.LLM` in this process. None outlives another, as they share groups, workspaces and pools."""
    while _running:
        if llm := _running.popitem()[1]:
            llm.llm_engine.engine_core.shutdown()
    free_memory()


def _on_dropped(_: object) -> None:
    """Free an engine that was never closed. Beside another, which may be at work, it waits for a start or a close."""
    if all(engine() is None for engine in _running):
        _stop_all()


class WorkerExtension:
    """The methods that vLLM adds to each of its workers."""

    def repack_tied_output(self: Any) -> None:
        """Refresh the packed copy of a tied output layer that vLLM keeps on a CPU, which a reload misses."""
        if self.model_config.hf_config.tie_word_embeddings and self.vllm_config.device_config.device_type == "cpu":
            output = self.get_model().lm_head
            output.quant_method.process_weights_after_loading(output)


def whole_model(name: str, closing: ExitStack) -> str:
    """Return what vLLM is given for a name: a model with all its weights, or an adapter's merged copy.

    The copy lasts until `closing` closes. It leaves vLLM's own place for an adapter to those that RL trains.
    """
    if find_adapter(name) is None:
        check_weights(AutoModelForCausalLM, name, download=True)
        return name
    merged = Path(closing.enter_context(TemporaryDirectory(prefix="apex-merged-")), "model")
    LanguageModel.load(name, "cpu").save(merged)
    return str(merged)


class VllmEngine:
    """A `ScoringEngine` and `UpdatableEngine` that runs a decoder-only model with vLLM, which starts on first use."""

    def __init__(
        self,
        folder: str,
        lora_rank: int = 0,
        gpu_memory: float = 0.85,
        max_tokens: int = 8000,
        options: dict[str, Any] | None = None,
        sharers: int = 1,
        tensor_parallel: int = 1,
        sleeps: bool = False,
        alone: bool = False,
    ) -> None:
        """`folder` may be a hub name. `lora_rank` is that of the adapters to come. `options` go to `vllm.LLM`.

        It takes `gpu_memory`, over the number of `sharers`, of each of its `tensor_parallel` GPUs. vLLM lets only one
        engine in a process sleep, so `sleeps` is for one that has its process to itself. Unless it is `alone`
        there, it keeps the weights that it was last given, with which it starts again after another engine closes.
        """
        require(0 < gpu_memory <= 1 and max_tokens > 0, "gpu_memory must be in (0, 1], and max_tokens above 0")
        require(lora_rank <= _RANKS[-1], f"vLLM takes adapters of rank {_RANKS[-1]} at most; lower lora_rank")
        self._folder, self._max_tokens = folder, max_tokens
        self._options: dict[str, Any] = {"gpu_memory_utilization": gpu_memory / sharers, "enable_prefix_caching": True}
        self._options |= {"load_format": "safetensors"} | (options or {})
        if lora_rank:
            self._options |= {"enable_lora": True, "max_lora_rank": next(r for r in _RANKS if r >= lora_rank)}
        if tensor_parallel > 1:
            self._options |= {"tensor_parallel_size": tensor_parallel, "distributed_executor_backend": "mp"}
        self._sleeps, self._asleep = sleeps and self._options.get("enable_sleep_mode", True), False
        self._alone = alone
        self._adapter: Any = None
        self._new_weights: dict[str, Any] = {}
        self._closing = ExitStack()

    def check(self) -> None:
        """Refuse to run if vLLM is not installed, or cannot run the model."""
        require(find_spec("vllm"), f"engine=vllm needs vLLM; {INSTALL}, or use engine=torch")
        self.check_model()

    def check_model(self) -> None:
        """Refuse an encoder-decoder, or a model whose attention heads cannot be split over the GPUs."""
        causal = not self._config.is_encoder_decoder
        require(causal, f"engine=vllm cannot run {self._folder}, an encoder-decoder; use planner=chat executor=chat")
        gpus = self._options.get("tensor_parallel_size", 1)
        heads = getattr(self._config, "num_attention_heads", gpus)
        key_heads = getattr(self._config, "num_key_value_heads", None) or heads
        require(
            heads % gpus == 0 and max(key_heads, gpus) % min(key_heads, gpus) == 0,
            f"vLLM cannot split the {heads} attention heads and {key_heads} key heads of {self._folder} evenly over "
            f"{gpus} GPUs; change runtime.tensor_parallel",
        )

    def generate(self, prompts: Sequence[str], sampling: Sampling, role: str = "") -> list[list[Completion]]:
        encoded = self._codec.prompts(prompts)
        self._check_length(max(map(len, encoded), default=0) + sampling.max_new_tokens)
        llm = self._awake()
        from vllm import SamplingParams, TokensPrompt

        # vLLM would also stop inside a thought, or at leading white space. The codec cuts each reply in any case.
        thinks = any(Prompt.of(prompt).chat.thinking for prompt in prompts)
        stop = [mark for mark in sampling.stop if mark.strip() and not thinks]
        settings = [
            SamplingParams(
                n=sampling.samples if sampling.temperature else 1,
                temperature=sampling.temperature,
                max_tokens=sampling.max_new_tokens,
                stop_token_ids=list(self._codec.stop_ids),
                seed=derive_seed(sampling.seed, sampling.first + position) % 2**31 if sampling.temperature else None,
                logprobs=0,
                stop=stop,
                detokenize=bool(stop),
            )
            for position in range(len(encoded))
        ]
        asked = [TokensPrompt(prompt_token_ids=list(ids)) for ids in encoded]
        replies = llm.generate(asked, settings, lora_request=self._adapter, use_tqdm=False)
        return [
            [self._completion(role, prompt, ids, output, sampling.stop) for output in reply.outputs]
            * (sampling.samples // len(reply.outputs))
            for prompt, ids, reply in zip(prompts, encoded, replies, strict=True)
        ]

    def score(self, prompts: Sequence[str], replies: Sequence[str], tokens: int | None = None) -> list[Completion]:
        turns = self._codec.turns(prompts, replies, tokens)
        self._check_length(max((len(turn.prompt_ids + turn.ids) for turn in turns), default=0) + 1)
        llm = self._awake()
        from vllm import SamplingParams, TokensPrompt

        asked = [TokensPrompt(prompt_token_ids=[*turn.prompt_ids, *turn.ids]) for turn in turns]
        settings = SamplingParams(max_tokens=1, prompt_logprobs=0, detokenize=False)
        outputs, scored = llm.generate(asked, settings, lora_request=self._adapter, use_tqdm=False), []
        for reply, turn, output in zip(replies, turns, outputs, strict=True):
            found = zip(turn.ids, output.prompt_logprobs[len(turn.prompt_ids) :], strict=True)
            scored.append(Completion(reply, replace(turn, logprobs=tuple(at[t].logprob for t, at in found)), True))
        return scored

    def update(self, folder: Path) -> None:
        if is_adapter(folder):
            self._awake()  # vLLM reads its settings when it is first imported.
            from vllm.lora.request import LoRARequest

            # vLLM knows a loaded adapter by its id, and cached prefixes by its name, so both must be new.
            number = self._adapter.lora_int_id + 1 if self._adapter else 1
            self._adapter = LoRARequest(f"planner-{number}", number, str(folder))
        else:
            self._reload(weights_path=str(folder))

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """From now on, sample with these weights of the whole model."""
        self._reload(weights_iterator=list(weights.items()))

    def sleep(self) -> None:
        """Move the weights to the host's memory and drop the cache, until the next call."""
        if self._sleeps and _running.get(ref(self)) and not self._asleep:
            _running[ref(self)].sleep(level=1)
            self._asleep = True

    def clip(self, texts: Sequence[str], tokens: int) -> list[str]:
        return self._codec.clip(texts, tokens)

    def can_write(self, text: str) -> bool:
        return self._codec.can_write(text)

    def close(self) -> None:
        """Shut vLLM down, and free its memory and any merged copy of the model.

        Any other engine in this process starts again at its next call.
        """
        if ref(self) in _running:
            _stop_all()
        self._new_weights = {}
        vars(self).pop("_model", None)
        self._closing.close()

    @cached_property
    def _codec(self) -> TextCodec:
        return TextCodec.load(self._folder)

    @cached_property
    def _config(self) -> Any:
        config = pretrained(AutoConfig, self._folder)
        return config if config.is_encoder_decoder else config.get_text_config()

    @cached_property
    def _model(self) -> str:
        return whole_model(self._folder, self._closing)

    @property
    def _length(self) -> int:
        """The most tokens of a prompt with its reply. vLLM refuses to start with more than the model takes."""
        return min(self._max_tokens, getattr(self._config, "max_position_embeddings", None) or self._max_tokens)

    def _start(self) -> Any:
        for name, value in {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}.items():
            os.environ.setdefault(name, value)
        os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")  # Its own process would outlive a killed one.
        from vllm import LLM

        self._options.setdefault("enable_sleep_mode", self._sleeps and torch.cuda.is_available())  # A CPU has none.
        # A model's own generation config may hold top-k or a repetition penalty, which the trainer knows nothing of.
        fixed = {"logprobs_mode": "processed_logprobs", "generation_config": "vllm", "max_model_len": self._length}
        return LLM(self._model, worker_extension_cls=f"{__name__}.WorkerExtension", **self._options | fixed)

    def _awake(self) -> Any:
        if not _running.get(ref(self)):
            if any(engine() is None for engine in _running):
                _stop_all()
            _running[ref(self, _on_dropped)] = None  # It counts as running while it starts.
            _running[ref(self)] = self._start()
            self._asleep = False
            if self._new_weights:
                self._reload(**self._new_weights)
        llm = _running[ref(self)]
        if self._asleep:
            llm.wake_up()
            self._asleep = False
        return llm

    def _reload(self, **source: Any) -> None:
        self._new_weights = {}  # The last ones' folder may be gone.
        llm = self._awake()
        self._new_weights = {} if self._alone else source
        llm.collective_rpc("reload_weights", kwargs=source)
        llm.collective_rpc("repack_tied_output")
        if not llm.reset_prefix_cache():
            raise RuntimeError("vLLM kept its prefix cache, which the old weights computed")

    def _check_length(self, needed: int) -> None:
        fix = "raise engine.max_tokens, and the run resumes"
        if self._length < self._max_tokens:
            fix = f"{self._folder} takes {self._length}, so lower max_new_tokens, passages or max_passage_tokens"
        require(needed <= self._length, f"a prompt with its reply needs {needed} tokens; {fix}")

    def _completion(self, role: str, prompt: str, ids: tuple[int, ...], output: Any, stop: Sequence[str]) -> Completion:
        logprobs = (found[token].logprob for token, found in zip(output.token_ids, output.logprobs, strict=True))
        return self._codec.completion(Turn(role, ids, tuple(output.token_ids), tuple(logprobs)), stop, prompt)
