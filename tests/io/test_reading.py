"""Containers: the same rows however they were saved, and a place and a cause for a file that is broken."""

import csv
import datetime
import gzip
import io
import json
import tarfile
from contextlib import suppress

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apex.core import InputError
from apex.io.reading import json_rows, read_records, text
from envs.datasets import Files

HEADER = ["id", "question", "answer"]
ROWS = [["a", 'Who wrote "Émile", and why; or not?', "Rousseau"], ["b", "Line one\nand two?", "1960"]]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in OBJECTS)


def table(rows, **options):
    csv.writer(out := io.StringIO(), **options).writerows(rows)
    return out.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), out := io.BytesIO())
    return out.getvalue()


def tar(content):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        entry = tarfile.TarInfo("a.jsonl")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


def read(folder, content, **options):
    (path := folder / "file.dat").write_bytes(content.encode() if isinstance(content, str) else content)
    return [[e.id, e.question, *e.answers] for e in Files(**options).read(str(path)).examples]


UNTIDY = [["Questions, 2026"], [], [" ID", "Question ", "ANSWER", ""], ROWS[0], ["", "", ""], ROWS[1], []]
SAME = {
    "json lines": LINES,
    "json": json.dumps(OBJECTS, indent=2),
    "wrapped": json.dumps({"version": 1, "data": OBJECTS}),
    "json keys": LINES.replace('"question"', '" Question"'),
    "crlf and blank lines": LINES.replace("\n", "\r\n\r\n"),
    "joined files": "".join(f"\ufeff{line}\n" for line in LINES.splitlines()),
    **{f"json {code}": LINES.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    **{f"csv {code}": table([HEADER, *ROWS]).encode(code) for code in ("utf-8-sig", "utf-16")},
    **{f"separator {mark!r}": table(UNTIDY, delimiter=mark) for mark in ",;\t|"},
    "excel's hint": "sep=;\r\n" + table([HEADER, *ROWS], delimiter=";"),
    "pasted from a chat": f"```csv\n{table([HEADER, *ROWS])}```\n",
    "old mac": table([HEADER, *ROWS], lineterminator="\r", quoting=csv.QUOTE_ALL),
    "index column": table([["", *HEADER], [0, *ROWS[0]], [1, *ROWS[1]]]),
    "xlsx": workbook([["Notes"]], [*UNTIDY[:5], [*ROWS[1][:2], 1960]]),
    "parquet": parquet(OBJECTS),
    "gzip json": gzip.compress(LINES.encode()),
    "gzip csv": gzip.compress(table([HEADER, *ROWS]).encode()),
    "gzip parquet": gzip.compress(parquet(OBJECTS)),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name):
    assert read(tmp_path, SAME[name]) == ROWS


@pytest.mark.parametrize("name", ["json lines", "json", "wrapped", "json utf-16", "joined files"])
def test_it_does_not_matter_where_the_pieces_of_a_stream_end(tmp_path, monkeypatch, name):
    for size in (1, 7, 41):
        monkeypatch.setattr(text, "MAX_RECORD", size)
        assert read(tmp_path, SAME[name]) == ROWS


def test_numbers_and_booleans_are_answers(tmp_path):
    def answers(content):
        return [row[2:] for row in read(tmp_path, content)]

    assert answers('{"question": "A?", "answer": 3.10}\n{"question": "B?", "answer": true}') == [["3.10"], ["yes"]]
    assert answers("question,answer\nA?,FALSE\nB?,1960.0\nC?,007") == [["no", "FALSE"], ["1960", "1960.0"], ["007"]]
    assert answers(workbook([["question", "answer"], ["A?", True], ["B?", 0.1 + 0.2]])) == [["yes"], ["0.3"]]
    assert answers(parquet([{"question": "A?", "answer": 0.0}, {"question": "B?", "answer": 3.0999999046325684}])) == [
        ["0"],
        ["3.1"],
    ]


def test_a_cell_may_hold_a_list_and_a_tsv_file_may_have_no_quoting(tmp_path):
    cells = ['["a", "b"]', "['a', 'b']", "['a' 'b']", "[sic]"]
    found = read(tmp_path, table([["question", "answer"], *([f"Q{i}?", cell] for i, cell in enumerate(cells))]))
    assert [row[2:] for row in found] == [["a", "b"]] * 3 + [["[sic]"]]
    assert read(tmp_path, 'question\tanswer\n"Weird Al" who?\tYankovic') == [["1", '"Weird Al" who?', "Yankovic"]]


def test_the_encoding_is_for_text_tables_and_a_byte_order_mark_outranks_it(tmp_path):
    for content in (table([HEADER, *ROWS]).encode("cp1252"), SAME["csv utf-8-sig"], SAME["csv utf-16"], LINES):
        assert read(tmp_path, content, encoding="cp1252") == ROWS
    assert read(tmp_path, "question\n林小雨是谁？".encode("gbk"), encoding="gbk") == [["1", "林小雨是谁？"]]
    for name in ("klingon", "hex"):
        with pytest.raises(InputError, match=f"data.encoding: '{name}' is not an encoding"):
            Files(encoding=name)


def test_prose_that_spans_lines_and_a_column_that_no_row_fills_are_not_slips(tmp_path):
    rows = [["Well, who\nis it?", "Bo"], ["Q?", "Some\n1,200 or so"]]
    assert [row[1:] for row in read(tmp_path, table([["question", "answer"], *rows]))] == rows
    assert read(tmp_path, "question,answer,aliases\nQ?,A\nR?,B") == [["1", "Q?", "A"], ["2", "R?", "B"]]


@pytest.mark.parametrize(
    "content",
    [
        "Who is the mayor of Paris, Texas?\n\nName the capital of Peru.\n",
        "1. Who is the mayor of Paris, Texas?\r\n2. Name the capital of Peru.",
        "Question\nWho is the mayor of Paris, Texas?\nName the capital of Peru.\n",
        'question,answer\n"Who is the mayor of Paris, Texas?",\nName the capital of Peru.,\n',
    ],
)
def test_questions_need_no_answers_and_no_header(tmp_path, content):
    assert [row[1:] for row in read(tmp_path, content)] == [
        ["Who is the mayor of Paris, Texas?"],
        ["Name the capital of Peru."],
    ]


@pytest.mark.parametrize(
    ("value", "code", "answers"),
    [
        (2.675, "0.00", ["2.68", "2.675"]),
        (0.125, "0%", ["13%", "12.5%"]),
        (100, "0.0#", ["100", "100.0"]),
        (123, "00000", ["00123"]),
        (-1234.5, '_($* #,##0.00_);_($* \\(#,##0.00\\);_($* "-"??_)', ["$(1,234.50)", "-1234.5"]),
        (-3, r"#,##0\ [$€-407]", ["-3 €", "-3"]),
        (5, '0"%"', ["5%", "5"]),
        (2.25, '[Red]0.0" km"', ["2.3 km", "2.25"]),
        (2.75, r"#\ ?/?", ["2 3/4", "2.75"]),
        (12345, "0.00E+00", ["1.23E+04", "12345"]),
        (5551234, "000-0000", ["5551234"]),
    ],
)
def test_what_a_cell_shows_is_an_answer_and_so_is_what_it_stores(tmp_path, value, code, answers):
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    book.active.append([1000, "Q?", value])
    book.active["A2"].number_format, book.active["C2"].number_format = "#,##0", code
    book.save(out := io.BytesIO())
    assert read(tmp_path, out.getvalue()) == [["1000", "Q?", *answers]]


def test_a_file_that_wraps_its_rows_may_be_longer_than_a_record(tmp_path, monkeypatch):
    monkeypatch.setattr(json_rows, "MAX_RECORD", 150)
    rows = [OBJECTS[0] | {"id": str(i)} for i in range(20)]
    assert len(read(tmp_path, json.dumps({"Data": rows, "Version": 1}, indent=1))) == 20


GOOD = b'{"id": "a", "question": "Q?", "answer": "A"}\n'
BROKEN = [
    (GOOD + b'{"id": "b", "question": \n' + GOOD, ":2: not valid JSON"),
    (GOOD + b'{"id": "b", "question": "Q?"}', ":2: `answer` is missing"),
    (GOOD + b'{"id": "b", "question": " ", "answer": "A"}', ":2: `question` is empty"),
    (GOOD + b'{"question": "Q", "answer": "A", "question_decomposition": [{}]}', r":2: `question_decomposition\[0\]"),
    (GOOD + GOOD, ":2: the id 'a' is also at .*:1"),
    (b"[" + GOOD.strip() + b', {"question": "R?"}]', r":1 \(record 2\): `answer` is missing"),
    (GOOD.replace(b"Q", "é".encode()) + b'{"id": "\xe9"}', ":2: is not UTF-8; save it as UTF-8"),
    ("question,answer\nГде Париж?,там".encode("cp1251"), ":2: is not UTF-8; .*data.encoding"),
    (GOOD + b"\0\0\0", ":2: holds a NUL"),
    (b"[\n" + GOOD + b",\n3]", ":4: expected a JSON object"),
    (b"[\n" + GOOD, ":3: not valid JSON"),
    (b'[{"a": ' + b"[" * 100_000, ":1: a record is nested too deeply"),
    (
        GOOD + b'{"qid": "b", "question": "Q?", "facts": [], "evidence": ' + b"[" * 700 + b"]" * 700 + b"}",
        ":2: a record is nested too deeply",
    ),
    (GOOD + b'{"a": "' + b"x" * (text.MAX_RECORD + 1) + b'"}', ":2: a record is longer"),
    (gzip.compress(b'{"a": "' + b"x" * (5 * text.MAX_RECORD), 1), ":1: a record is longer"),
    (b"question,answer\n" + b"x" * (text.MAX_RECORD + 2**21), ":2: a record is longer"),
    (gzip.compress(GOOD)[:-6], ":1: is a damaged gzip"),
    (gzip.compress(tar(GOOD)), ":1: is a tar archive"),
    (parquet(OBJECTS)[:-9], ":1: is a damaged parquet"),
    (workbook([HEADER])[:-30], ":1: is a damaged workbook"),
    (workbook([HEADER, *ROWS], [HEADER, *ROWS]), ":1: the sheets .* both hold data"),
    (workbook([HEADER, ["a", "When?", datetime.date(1987, 10, 5)]]), ":2: `answer` is stored as a date"),
    ("question,answer\nQ?,A\nWell, who?,B\n", ":3: has a cell beyond"),
    ('question,answer\nQ?,A\n"Who?,B\nR?,C\n', ":3: a quoted cell does not end"),
    ("question,,answer\nWell, who?,B\n", ":2: has a cell beyond"),
    ('id\ttext\n1\t"One\n2\tTwo"\n', ":2: a quoted cell does not end"),
    ("question,answer\nГде Париж?,A\n".encode() + b"\xe9,B", ":3: is not UTF-8"),
    (workbook([HEADER, ["#REF!"] * 3]), ":2: `question` must be text, and is the error #REF!"),
    (workbook([HEADER, *ROWS], [["Question", "Response"]]), ":1: the sheets .* both hold data"),
    ("question,answer\nR?,A\n\nQ?,\n", ":4: `answer` is missing or empty"),
    ('id, question, answer\n1, "Who?, A\n2, Why?", B\n', ":2: a quoted cell does not end"),
    ('question,answer\n"Who, or what?,A\n\nWhy?",B\n', ":2: a quoted cell does not end"),
    ("question,answer,aliases\nWho?,A,\nIn Paris, Texas?,B,\n", ":2: has 3 cells, and line 3 has 4"),
    ("question,answer\rQ?,A\rR?,\xe9".encode("latin-1"), ":3: is not UTF-8"),
    ("Who wrote Emma?,Austen\nWho wrote It?,King\n", ":2: has no `question`"),
    ("Frage\nWer schrieb Emma?\nWer schrieb Es?\n", ":2: has no `question`, only frage"),
    ("question,answer,ground_truth\nQ?,A guess,Oslo\n", ":2: `answer` differs from `ground_truth`"),
    ("question,answer\n,A\n", ":2: `question` is empty"),
    ("question,answer,Answer\nQ?,A,B\n", ":1: two columns are called `answer`"),
    ("frage,antwort\nQ?,A\n", ":2: has no `question`, only frage, antwort; .*data.fields.question"),
    (b"", ":1: holds no question"),
]


@pytest.mark.parametrize(("content", "message"), BROKEN, ids=range(len(BROKEN)))
def test_a_broken_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match="file.dat" + message):
        read(tmp_path, content)


def test_a_bad_line_far_into_a_file_is_named_and_the_lines_before_it_were_streamed(tmp_path):
    (tmp_path / "long.jsonl").write_bytes(GOOD * 60_000 + b"{oops}\n")
    records = read_records(tmp_path / "long.jsonl", set())
    assert next(records).text("id") == "a"
    with pytest.raises(InputError, match="long.jsonl:60001: not valid JSON"):
        list(records)


words = st.text(st.characters(exclude_categories=("Cs", "Cc")), min_size=1).map(lambda text: f"w {text} w")
words = words.filter(lambda text: "<|answer_split|>" not in text)


@given(st.lists(st.tuples(words, words), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_text_survives_a_table(tmp_path_factory, rows, mark):
    found = read(tmp_path_factory.getbasetemp(), table([("question", "answer"), *rows], delimiter=mark))
    assert [tuple(row[1:]) for row in found] == rows


@given(st.sampled_from(list(SAME)), st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=3)), min_size=1, max_size=3))
def test_a_mangled_file_is_read_or_refused_and_never_crashes(tmp_path_factory, name, edits):
    content = SAME[name].encode() if isinstance(SAME[name], str) else SAME[name]
    for share, data in edits:
        at = int(share * len(content))
        content = content[:at] + data + content[at + 1 :]
    with suppress(InputError):
        assert all(row[1] for row in read(tmp_path_factory.getbasetemp(), content))
