"""Lexical search in scripts that have no spaces, or that build words with combining marks."""

import json

import pytest
from conftest import TESTS, indexed
from hypothesis import given
from hypothesis import strategies as st
from support.retrievers import ids, new

from apex.core import InputError, Passage
from apex.io.corpus import StoredCorpus
from envs.datasets import Files
from envs.retrieval import BM25
from envs.retrieval.analysis import plain_words, words

CASES = {  # A query, the passage that it should find, and another in its script.
    "chinese": ("林小雨出生在哪里", "林小雨出生于青河镇，后来搬到南方。", "海港之光是一九六一年的电影，由林小雨导演。"),
    "one character": ("猫", "他养了一只猫和两条鱼。", "白山铁路全长三百公里。"),
    "japanese": (
        "ガスタービンを作った会社",
        "その会社はガスタービンを作りました。",
        "その町にはバスターミナルがあります。",
    ),
    "korean": ("서울의 인구는", "서울에는 인구가 많다.", "부산은 항구 도시이다."),
    "thai": ("เมืองหลวงของไทย", "กรุงเทพเป็นเมืองหลวงของประเทศไทย", "เชียงใหม่เป็นเมืองทางเหนือ"),
    "lao": ("ນະຄອນຫຼວງ", "ວຽງຈັນເປັນນະຄອນຫຼວງຂອງລາວ", "ປາກເຊເປັນເມືອງທາງໃຕ້"),
    "khmer": ("រាជធានីកម្ពុជា", "ភ្នំពេញ\u200bជា\u200bរាជធានី\u200bនៃ\u200bកម្ពុជា", "សៀមរាបជាខេត្តមួយ"),
    "myanmar": ("မြို့တော်", "နေပြည်တော်သည်မြို့တော်ဖြစ်သည်", "ဧရာဝတီသည်မြစ်ဖြစ်သည်"),
    "hindi": ("किताब", "यह किताब बहुत पुरानी और भारी है", "कुतुब"),  # The other has the same consonants.
    "bengali": ("বাড়ি", "আমার বাড়ি নদীর ধারে", "বড়"),
    "tamil": ("பால்", "குழந்தை பால் குடித்தது", "புல்"),
    "arabic": ("محمد", "وُلِدَ مُحَمَّدٌ فِي المَدِينَةِ", "النهر طويل"),
    "hebrew": ("יְרוּשָׁלַיִם", "ירושלים היא עיר עתיקה", "הנהר ארוך"),
    "latin inside": ("Nokia", "他买了Nokia手机。", "他买了手机。"),
}
PASSAGES = [Passage(f"{name} {n}", "", case[n]) for name, case in CASES.items() for n in (2, 1)]


@pytest.mark.parametrize("kind", ["bm25", "pyserini"])
def test_a_query_finds_its_passage_in_every_script(kind, tmp_path):
    retriever, corpus = new(f"retriever={kind}"), StoredCorpus.write(PASSAGES, tmp_path / "corpus")
    retriever.build(corpus, tmp_path)
    retriever.open(corpus, tmp_path)
    assert ids(retriever.search([query for query, *_ in CASES.values()], 1)) == [[f"{name} 1"] for name in CASES]
    assert ids(retriever.search(["猫" + "".join(map(chr, range(0x3400, 0x4000)))], 1)) == [["one character 1"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("GPT4模型，２年", ["gpt4", "模", "型", "模型", "2", "年"]),
        ("ｶﾞｽ", ["ガ", "ス", "ガス"]),
        ("서울", ["서", "울", "서울"]),
        ("ที่\u200bนี่ ๒๕", ["ที่", "นี่", "ที่นี่", "25"]),
        ("हिन्दी क्\u200dषमा ज़रा।", ["हिन्दी", "क्षमा", "जरा"]),
        ("أَحْمَـــد", ["احمد"]),
    ],
)
def test_words_keep_their_marks_and_lose_what_is_optional(text, expected):
    assert words(text) == expected


@given(st.text(st.sampled_from("ab Z9_-'’ʼ–éđßİ½²№™ﬁµЙ·😀\u00ad\u200b\u200d\ufe0f\u20e3\u0301")))
def test_english_is_cut_as_the_first_analyzer_cuts_it_even_beside_another_script(text):
    assert words(text) == plain_words(text) and words(f"{text} 猫") == [*plain_words(text), "猫"]


@pytest.mark.parametrize("kind", ["bm25", "pyserini"])
def test_an_index_that_names_no_analyzer_is_searched_by_the_first(kind, tmp_path, monkeypatch):
    retriever, corpus = new(f"retriever={kind}"), StoredCorpus.write(PASSAGES, tmp_path / "corpus")
    monkeypatch.setattr(f"{type(retriever).__module__}.ANALYZER", 1)
    retriever.build(corpus, tmp_path)
    monkeypatch.undo()
    header = json.loads((tmp_path / "index.json").read_text())
    del header["analyzer"]
    (tmp_path / "index.json").write_text(json.dumps(header))
    retriever.open(corpus, tmp_path)
    assert ids(retriever.search(["서울에는", "서울의", "محمد"], 1)) == [["korean 1"], [], []]
    (tmp_path / "index.json").write_text(json.dumps(header | {"analyzer": 99}))
    with pytest.raises(InputError, match="analyzer 99; upgrade"):
        retriever.open(corpus, tmp_path)


def test_english_scores_without_capitals_are_those_of_the_first_analyzer(world, tmp_path, monkeypatch):
    passages = [Passage(p.id, p.title.lower(), p.text.lower()) for p in world.corpus]
    questions, corpus = (
        [example.question.lower() for example in world.train],
        StoredCorpus.write(passages, tmp_path / "first"),
    )
    found = indexed(passages, tmp_path).search(questions, 5)
    monkeypatch.setattr("envs.retrieval.bm25.ANALYZER", 1)
    (first := BM25()).build(corpus, tmp_path)
    first.open(corpus, tmp_path)
    assert first.search(questions, 5) == found


@pytest.mark.parametrize("kind", ["bm25", "pyserini"])
@pytest.mark.parametrize("analyzer", [2, 3])
def test_a_stop_word_counts_where_it_is_a_name_but_not_in_an_older_index(kind, analyzer, tmp_path, monkeypatch):
    passages = Files().read_corpus(str(TESTS / "data/cases/short_words_corpus.jsonl")).passages
    retriever, corpus = new(f"retriever={kind}"), StoredCorpus.write(passages, tmp_path / "corpus")
    monkeypatch.setattr(f"{type(retriever).__module__}.ANALYZER", analyzer)
    retriever.build(corpus, tmp_path)
    monkeypatch.undo()
    retriever.open(corpus, tmp_path)
    named = ids(retriever.search(["Who wrote It?", "It", "Where is Vitamin A found?"], 1))
    assert named == [["6"], ["6"], ["3"]] if analyzer == 3 else named[:2] == [[], []]
    others = ["When did Probe 9 leave?", "What has Vitamin K?", "It rained.", "A zebra saw it."]
    assert ids(retriever.search(others, 1)) == [["5"], ["2"], [], []]
