"""An encoder gives the vectors that sentence-transformers gives for it."""

import json

import numpy as np
import pytest
import torch
import transformers as hf
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from apex.core import InputError, Passage
from apex.io.corpus import StoredCorpus
from apex.models import DualEncoder, SentenceEncoder
from envs.retrieval import Dense

TEXTS = ["Who?", "Where was the director of Solaris born?", "The harbour was rebuilt."]


@pytest.fixture
def bert(tmp_path):
    tokenizer = hf.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    hf.BertModel(hf.BertConfig(**sizes, initializer_range=0.5)).save_pretrained(tmp_path / "bert")
    tokenizer.save_pretrained(tmp_path / "bert")
    return tmp_path / "bert"


def as_bge(folder, kind="Normalize"):
    """Add the files as BGE has them, in which each way to pool has a key."""
    (folder / "1_Pooling").mkdir()
    config = {"word_embedding_dimension": 16, "pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    (folder / "1_Pooling/config.json").write_text(json.dumps(config))
    listed = [
        {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{name}"}
        for n, (path, name) in enumerate([("", "Transformer"), ("1_Pooling", "Pooling"), (f"2_{kind}", kind)])
    ]
    (folder / "modules.json").write_text(json.dumps(listed))
    return str(folder)


def assert_same_vectors(name):
    expected = SentenceTransformer(name, device="cpu").encode(TEXTS, prompt="query: ", normalize_embeddings=True)
    np.testing.assert_allclose(DualEncoder(name, device="cpu").queries(TEXTS), expected, atol=1e-5)
    np.testing.assert_allclose(SentenceEncoder(name, "query: ", "cpu").embed(TEXTS), expected, atol=1e-4)


def test_an_encoder_that_asks_for_the_first_token_gets_it(bert):
    mean = DualEncoder(str(bert), device="cpu").queries(TEXTS)
    assert_same_vectors(name := as_bge(bert))
    first = DualEncoder(name, device="cpu").queries(TEXTS)
    (bert / "modules.json").unlink()
    assert np.array_equal(DualEncoder(name, device="cpu").queries(TEXTS), first) and abs(first - mean).max() > 0.05


@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_way_to_pool_and_a_dense_layer_give_the_librarys_vectors(bert, tmp_path, include_prompt):
    pooling = modules.Pooling(16, modules.Pooling.POOLING_MODES, include_prompt=include_prompt)
    parts = [modules.Transformer(str(bert)), pooling, modules.Dense(96, 8), modules.Normalize()]
    SentenceTransformer(modules=parts, device="cpu").save(str(tmp_path / "whole"), create_model_card=False)
    assert_same_vectors(str(tmp_path / "whole"))


def test_an_unknown_module_and_a_damaged_file_are_refused(bert):
    with pytest.raises(InputError, match="has a LSTM module"):
        SentenceEncoder(as_bge(bert, "LSTM"))
    (bert / "modules.json").write_text("[{")
    with pytest.raises(InputError, match="damaged"):
        SentenceEncoder(str(bert))


def test_an_index_of_mean_pooled_vectors_is_still_searched_with_those(bert, tmp_path):
    corpus = StoredCorpus.write([Passage.of("", text) for text in TEXTS], tmp_path / "corpus")
    earlier = Dense(DualEncoder(str(bert), device="cpu"))
    earlier.build(corpus, tmp_path)
    earlier.open(corpus, tmp_path)
    later = Dense(DualEncoder(as_bge(bert), device="cpu"))
    later.open(corpus, tmp_path)
    assert later.search(TEXTS, 3) == earlier.search(TEXTS, 3)
