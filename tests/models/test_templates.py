"""Chat templates that open a thought, use channels, end a turn in their own way, or write the date."""

import json
from datetime import datetime

import pytest
import torch
import transformers as hf
from conftest import tiny_network

import apex
from apex.agents import Planner, PlannerSettings
from apex.core import Chat, Plan, Prompt, Segment, Turn
from apex.models import LanguageModel, TorchEngine
from apex.models.chat_reply import parse_reply
from apex.models.text import TextCodec

QUESTION, STEPS = "Where was the builder of Velin born?", ("Who built Velin?", "Where was #1 born?")
PLAN = "\n".join(STEPS)
THOUGHT = "<|channel|>analysis<|message|>Two hops.\nWho?<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>"
TEMPLATES = {
    "think": (
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% if m.role == 'assistant' %}<end>{% endif %}"
        "{% endfor %}{% if add_generation_prompt %}{{ '<|assistant|><think>\\n' }}{% endif %}\n",
        ["<|user|>", "<|assistant|>", "<think>", "</think>"],
    ),
    "channels": (
        "{% for m in messages %}<|start|>{{ m.role }}{% if m.role == 'assistant' %}<|channel|>final{% endif %}"
        "<|message|>{{ m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}",
        ["<|start|>", "<|channel|>", "<|message|>", "<|end|>"],
    ),
    "gemma": (
        "{% for m in messages %}<start_of_turn>{{ m.role }}\n{{ m.content | trim }}<end_of_turn>\n{% endfor %}"
        "{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}",
        ["<start_of_turn>", "<end_of_turn>"],
    ),
    "dated": (
        "{%- if strftime_now is defined %}{%- set today = strftime_now('%d %b %Y') %}{%- endif %}Today: {{ today }}\n"
        "{% for m in messages %}{{ m.content }}<end>{% endfor %}",
        [],
    ),
}


@pytest.fixture
def folder(tiny_folder, tmp_path):
    def build(kind):
        tokenizer = hf.AutoTokenizer.from_pretrained(tiny_folder("llama"))
        tokenizer.chat_template, marks = TEMPLATES[kind]
        tokenizer.add_tokens(marks, special_tokens=True)
        tokenizer.save_pretrained(tmp_path / kind)
        tiny_network("llama", len(tokenizer)).save_pretrained(tmp_path / kind)
        return str(tmp_path / kind)

    return build


def learn(model, turn):
    ids = torch.tensor([turn.prompt_ids + turn.ids])
    labels = torch.tensor([(-100,) * len(turn.prompt_ids) + turn.ids])
    optimizer = torch.optim.Adam(model.network.parameters(), 3e-3)
    for _ in range(120):
        optimizer.zero_grad()
        model.network(ids, labels=labels).loss.backward()
        optimizer.step()


def planned(model, chat):
    return Planner(TorchEngine(model), PlannerSettings("{question}", chat=chat)).plan([QUESTION])[0]


def generated(folder, **arguments):
    """What plain transformers writes with a saved model."""
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer.apply_chat_template(
        Chat().messages(QUESTION), add_generation_prompt=True, return_tensors="pt", **arguments
    )
    ids = hf.AutoModelForCausalLM.from_pretrained(folder).generate(**prompt, max_new_tokens=60)
    return tokenizer.decode(ids[0, prompt["input_ids"].shape[1] :])


@pytest.mark.parametrize(
    ("kind", "thinking", "written"),
    [
        ("think", False, f"{PLAN}<end>"),
        ("think", True, f"\n</think>\n\n{PLAN}<end>"),
        ("channels", False, f"{FINAL}{PLAN}<end>"),
        ("gemma", False, f"{PLAN}<end_of_turn>"),
    ],
)
def test_a_model_learns_a_plan_and_its_saved_copy_writes_it_and_stops(folder, tmp_path, kind, thinking, written):
    model, chat = LanguageModel.load(folder(kind), "cpu"), Chat(thinking=thinking)
    learn(model, model.codec.turns([Prompt(QUESTION, chat)], [PLAN])[0])
    assert planned(model, chat).plan == Plan(STEPS)
    model.save(tmp_path / "saved")
    assert generated(tmp_path / "saved", **{"enable_thinking": True} if thinking else {}) == written
    assert TextCodec.load(str(tmp_path / "saved")).tokenizer.chat_template == model.codec.tokenizer.chat_template


@pytest.mark.parametrize(("kind", "start"), [("think", "<think>\n\n</think>\n\n"), ("channels", f"assistant{FINAL}")])
@pytest.mark.parametrize("thinking", [False, True])
def test_a_scored_first_token_and_a_written_reply_come_after_the_thought(folder, kind, start, thinking):
    codec, prompt = TextCodec.load(folder(kind)), Prompt(QUESTION, Chat(thinking=thinking))
    (scored,) = codec.turns([prompt], ["yes"], 1)
    assert codec.tokenizer.decode(scored.prompt_ids).endswith(start) and scored.ids == codec.targets(["yes"])[0][:1]
    (later,) = codec.turns([prompt.then(Segment("So "))], ["yes"])
    assert codec.tokenizer.decode(later.prompt_ids + later.ids).endswith(f"{start}So yes<end>")


def test_only_the_final_channel_is_parsed(folder):
    model = LanguageModel.load(folder("channels"), "cpu")
    ids = tuple(model.codec.tokenizer(f"{THOUGHT}{FINAL}{PLAN}<end>").input_ids)
    turn = Turn("planner", model.codec.prompts([QUESTION])[0], ids)
    learn(model, turn)
    episode = planned(model, Chat(stop=("Who?",)))
    assert episode.plan == Plan(STEPS) and episode.turns[0].ids == ids
    assert episode.text == f"<think>Two hops.\nWho?</think>{PLAN}"
    assert model.codec.completion(Turn("", turn.prompt_ids, (*ids[:12], 0))).text == ""


@pytest.mark.parametrize("start", [THOUGHT + FINAL, FINAL, "analysisTwo hops.\nWho?assistantfinal"])
def test_channels_are_read_in_the_text_of_a_server_or_another_trainer(start):
    assert apex.parse_plan(start + PLAN) == Plan(STEPS)
    logprobs = {"content": [{"token": start, "logprob": -3}, {"token": PLAN, "logprob": -1}]}
    choice = {"message": {"content": start + PLAN}, "finish_reason": "stop", "logprobs": logprobs}
    reply = parse_reply(json.dumps({"choices": [choice]}).encode())
    assert (reply.text, reply.logprobs) == (PLAN, (-1,))


def test_a_prompt_does_not_change_with_the_day_even_in_a_saved_copy(folder, tmp_path):
    name, messages = folder("dated"), Chat().messages("Who?")
    assert str(datetime.now().year) in hf.AutoTokenizer.from_pretrained(name).apply_chat_template(
        messages, tokenize=False
    )
    model = LanguageModel.load(name, "cpu")
    model.save(tmp_path / "saved")
    saved = hf.AutoTokenizer.from_pretrained(tmp_path / "saved").apply_chat_template(messages, tokenize=False)
    assert saved == model.codec.tokenizer.decode(model.codec.prompts(["Who?"])[0]) == "Today: 26 Jul 2024\nWho?<end>"
