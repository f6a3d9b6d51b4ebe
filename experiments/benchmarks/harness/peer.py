"""TRL's side: `GRPOTrainer`, with our loss and precision and nothing that slows it on this hardware."""

import tempfile
from importlib import util
from typing import Any

import torch
from datasets import Dataset
from huggingface_hub import is_offline_mode
from peft import LoraConfig
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

import apex
from apex.core.errors import require
from apex.models.fast.cpu_kernels import keep_freed_memory
from experiments.benchmarks.harness.case import LEARNING_RATE, LORA_ALPHA, PROMPT, Case, Measurement, Meter, rewards
from experiments.benchmarks.harness.hardware import is_bfloat16


def check(options: dict[str, Any]) -> None:
    for key in options:
        require(key in GRPOConfig.__dataclass_fields__, f"--trl-option {key}: GRPOConfig has no such field")


def setups(device: str, chosen: dict[str, Any]) -> list[dict[str, Any]]:
    """Arguments of `measure` that are worth a trial, the likeliest first. The `chosen` options hold in all of them.

    cuDNN's attention builds a plan for each new shape, so on some GPUs TRL pads prompts and replies to 128 each, which
    short ones pay dearly for. Less padding is tried, and none without cuDNN. Liger's kernels are used if installed.
    """
    if device == "cpu":
        return [{"options": chosen}]
    fused = {"use_liger_kernel": True} if util.find_spec("liger_kernel") else {}
    found = [
        {"options": fused | {"pad_to_multiple_of": None} | chosen, "cudnn": False},
        {"options": fused | {"pad_to_multiple_of": 8} | chosen, "cudnn": True},
        {"options": chosen, "cudnn": True},
    ]
    return [setup for position, setup in enumerate(found) if setup not in found[:position]]


def measure(
    case: Case, micro_batch: int, options: dict[str, Any], cudnn: bool = True, our_allocator: bool = False
) -> Measurement:
    """`options` are more fields of `GRPOConfig`."""
    torch.backends.cuda.enable_cudnn_sdp(cudnn)
    if our_allocator and case.device == "cpu":
        keep_freed_memory()
    asked = [question for step in case.questions for question in step]

    def never_tied(completion_ids: list[list[int]], **_: Any) -> list[float]:
        return rewards(len(completion_ids), len(meter.steps) + 1)

    def counting(completion_ids: list[list[int]], **_: Any) -> list[float]:
        meter.add("sampled_tokens", sum(map(len, completion_ids)))
        return [0.0] * len(completion_ids)

    functions: list[Any]
    if case.recipe:
        real = apex.load_environment(*case.recipe)
        rows = {"id": asked, "prompt": [real.reader.prompt(real.example(key).question) for key in asked]}
        functions = real.reward_funcs
    else:
        rows = {"prompt": [[{"role": "user", "content": PROMPT.format(question=question)}] for question in asked]}
        functions = [never_tied]

    class Clock(TrainerCallback):  # type: ignore[misc]
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            meter.start_step()

        def on_step_end(self, *_: Any, **__: Any) -> None:
            meter.end_step()

    adapters = {"lora_alpha": LORA_ALPHA, "target_modules": "all-linear", "task_type": "CAUSAL_LM"}
    with tempfile.TemporaryDirectory() as folder:
        trainer: Any = GRPOTrainer(
            model=case.model,
            reward_funcs=[*functions, counting],
            args=GRPOConfig(folder, **_settings(case, micro_batch) | options),
            train_dataset=Dataset.from_dict(rows),
            callbacks=[Clock()],
            peft_config=LoraConfig(r=case.lora_rank, **adapters) if case.lora_rank else None,
        )
        trainer.remove_callback(PrinterCallback)
        meter = Meter(trainer.model, case.device)
        trainer._generate = meter.timing("sample", trainer._generate)
        trainer._calculate_rewards = meter.timing("score", trainer._calculate_rewards)
        trainer.train()
    return meter.finish()


def _settings(case: Case, micro_batch: int) -> dict[str, Any]:
    loading = {"dtype": torch.float32, "device_map": None}
    renamed = "activation_checkpointing" in GRPOConfig.__dataclass_fields__  # transformers 5.17 has the old name alone.
    return {
        # On a GPU transformers fetches kernels from the hub, and fails if it cannot.
        "model_init_kwargs": loading | {"use_kernels": False} if is_offline_mode() else loading,
        "use_cpu": case.device == "cpu",
        "bf16": is_bfloat16(case.device, case.precision),
        "activation_checkpointing" if renamed else "gradient_checkpointing": False,
        "disable_dropout": True,
        "per_device_train_batch_size": micro_batch,
        "gradient_accumulation_steps": len(case.questions[0]) * case.samples // micro_batch,
        "num_generations": case.samples,
        "max_completion_length": case.max_new_tokens,
        "max_steps": len(case.questions),
        "shuffle_dataset": False,
        "loss_type": "dapo",  # The sum over tokens, divided by the whole batch's count.
        "beta": 0.0,
        "optim": "adamw_torch_fused",
        "learning_rate": LEARNING_RATE,
        "lr_scheduler_type": "constant",
        "save_strategy": "no",
        "logging_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
