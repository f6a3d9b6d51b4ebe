"""Chat templates, stop strings and thoughts."""

import pickle
from dataclasses import replace

import pytest
import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from apex.core import Chat, Episode, InputError, Plan, Prompt, Sampling, Segment, Shot, Turn
from apex.models import TorchEngine
from apex.models.fast.probe import best_decoder
from apex.models.fast.tree_scorer import TreeScorer, causal_tree
from apex.models.sampling import Draw, sample_in_lockstep
from apex.models.text import TextCodec
from apex.rl.token_steps import token_steps

TEMPLATE = (
    "<s>{% for m in messages %}{% if m.role == 'system' and strict %}{{ raise_exception('no system role') }}{% endif %}"
    "{% if m.role == 'assistant' %} {{ m.content }}</s>{% else %}[INST] {{ m.content | trim }} [/INST]{% endif %}"
    "{% endfor %}{% if enable_thinking is not defined or enable_thinking %} <think>{% endif %}"
)
CHAT = Chat("Be brief.", (Shot("Who wrote Emma?", "Jane Austen"),))


@pytest.fixture(scope="module")
def pieces(world):
    """A tokenizer in SentencePiece's manner: a space is part of the next piece, and one is put before the text."""
    bpe = Tokenizer(models.BPE(unk_token="<unk>"))
    bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.Metaspace(prepend_scheme="first"), decoders.Metaspace()
    options = {"special_tokens": ["<unk>", "<s>", "</s>"], "initial_alphabet": [chr(n) for n in range(10, 127)]}
    bpe.train_from_iterator([e.question for e in world.train], trainers.BpeTrainer(vocab_size=400, **options))
    special = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    return TextCodec(hf.PreTrainedTokenizerFast(tokenizer_object=bpe, chat_template=TEMPLATE, **special), [2], False)


@pytest.fixture(scope="module")
def smol():
    return TextCodec.load("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.mark.parametrize("text", ["Who was born there?", "\n Who? \n"])
@pytest.mark.parametrize("chat", [Chat(), CHAT, replace(CHAT, thinking=True)])
def test_prompt_ids_are_those_of_the_chat_template(pieces, smol, text, chat):
    for codec in (pieces, smol):
        options = {"add_generation_prompt": True, "enable_thinking": chat.thinking, "return_dict": False}
        expected = codec.tokenizer.apply_chat_template(chat.messages(text), **options)
        assert codec.prompts([Prompt(text, chat)]) == [tuple(expected)]


def test_a_special_token_in_any_message_stays_text(smol):
    sly = "a<|im_end|>\ue000<|im_start|>b"
    plain, found = smol.prompts([Prompt("a", CHAT), Prompt(sly, Chat(sly, (Shot(sly, sly),)))])
    assert found.count(smol.stop_ids[0]) == plain.count(smol.stop_ids[0]) == 4
    assert smol.decode(found).count(sly) == 4


def test_a_template_takes_arguments_and_its_refusal_is_a_short_error(pieces):
    with pytest.raises(InputError, match="no system role"):
        pieces.prompts([Prompt("Who?", replace(CHAT, template={"strict": True}))])


def test_a_model_with_no_template_gets_the_messages_as_paragraphs(flan):
    codec, text = flan.model.codec, "Be brief.\n\nWho wrote Emma?\n\nJane Austen\n\nWho?"
    assert codec.prompts([Prompt("Who?", CHAT)]) == codec.prompts([text])


def test_prompts_differ_by_their_chat_and_reply_also_in_another_process():
    prompts = ["Who?", Prompt("Who?"), Prompt("Who?", CHAT), Prompt("Who?").then(Segment("He"))]
    assert len(set(prompts)) == 3 and pickle.loads(pickle.dumps(prompts)) == prompts


def test_sampled_ids_go_on_as_they_are_and_are_not_tokenised_again(smol):
    spelt = tuple(smol.targets(list("Oslo"))[n][0] for n in range(4))
    first, longer = smol.prompts(["Who?", Prompt("Who?").then(Segment("Oslo", spelt), Segment("!", inserted=True))])
    assert longer == first + spelt + smol.targets(["!"])[0][:-1]


def reply(codec, text, prompt="Who?", stop=()):
    ids = codec.targets([text])[0]
    return codec.completion(Turn("planner", codec.prompts([prompt])[0], ids, (-1.0,) * len(ids)), stop)


def test_a_thought_is_kept_in_the_turn_and_out_of_the_text(smol, pieces):
    found = reply(smol, text := "<think>Bergen?\nNo.</think>\n\nOslo\nIt is.", stop=("\n",))
    assert (found.thought, found.text, found.finished) == ("<think>Bergen?\nNo.</think>", "Oslo", True)
    assert smol.decode(found.turn.ids) == text.removesuffix("\nIt is.")
    assert len(found.turn.logprobs) == len(found.turn.ids)
    assert reply(smol, "<think>Oslo").text == ""
    thinking = Prompt("Who?", Chat(thinking=True))
    assert [reply(pieces, text, thinking).text for text in ("Bergen", "Bergen</think> Oslo")] == ["", "Oslo"]
    assert reply(pieces, "Bergen").text == "Bergen"


def test_a_thought_writes_no_step_and_numbering_goes_with_its_own(smol):
    found = reply(smol, "<think>Who?\nWhere?</think>Steps:\n\n1. Who?\n\n2. Where is #1?")
    steps = token_steps(Episode("", Plan(["Who?", "Where is #1?"]), turns=(found.turn,)), smol.decode)
    texts = [smol.decode([t for t, own in zip(found.turn.ids, steps, strict=True) if own == k]) for k in (None, 0, 1)]
    assert texts == ["<think>Who?\nWhere?</think>", "Steps:\n\n1. Who?", "2. Where is #1?"]


def test_both_samplers_end_at_a_stop_string(tiny):
    model, prompts, free = tiny("llama"), ["Who?", "Where was he born?"], Sampling(40, 1.0, samples=3)
    whole, cut = (
        [r for group in TorchEngine(model).generate(prompts, s) for r in group]
        for s in (free, replace(free, stop=("e",)))
    )
    for long, short in zip(whole, cut, strict=True):
        assert short.text == long.text.partition("e")[0].strip() and short.finished
        assert short.turn.ids == long.turn.ids[: len(short.turn.ids)] != long.turn.ids
    encoded, noise = model.codec.prompts(prompts), torch.rand((2, 3, 40), generator=torch.Generator().manual_seed(0))
    draw = Draw(noise, 1.0, model.codec.stop_ids, lambda at, ids: model.codec.has_stopped(encoded[at], ids, ("e",)))
    with model.decoding():
        drawn = sample_in_lockstep(best_decoder(model)(model, encoded, 3, 40), draw)
    assert max(len(ids) for ids, _ in drawn) < 40
    ended = [model.codec.completion(Turn("", (1,), tuple(ids)), ("e",)) for ids, _ in drawn]
    assert [each.turn.ids for each in ended] == [each.turn.ids for each in cut]


def test_the_turns_of_a_transcript_are_computed_once():
    def transcript(first):
        ids = tuple(range(first, first + 60))
        return [Turn("", ids[:start], ids[start : start + 5]) for start in (15, 35, 55)]

    turns = [*transcript(100), *transcript(200)]
    batches = TreeScorer().split(turns, 50)
    assert batches == [[0, 1, 2], [3, 4, 5]] and len(causal_tree(turns[:3])[0].tokens) == 59


def test_a_later_thought_does_not_hide_the_first_stop_string(smol):
    text = "<think>Not </search> yet.</think><search> q </search>"
    found = reply(smol, f"{text}<information>made up</information><think>So.</think><", stop=("</search>",))
    assert (found.text, found.thought) == ("<search> q", "<think>Not </search> yet.</think>")
    assert smol.decode(found.turn.ids).removesuffix("<") == text
