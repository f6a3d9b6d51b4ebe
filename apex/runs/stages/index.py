"""Store the corpus in the run folder, and index it."""

from pathlib import Path
from typing import Any

from apex.core import Corpus
from apex.core.storage import replacing
from apex.runs.pipeline import Run


class Index:
    name = "index"
    reads = ("retriever",)

    def check(self, run: Run) -> None:
        """The retriever's settings were checked with the other parts."""

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.corpus, run.folder.index]

    def run(self, run: Run) -> dict[str, Any]:
        corpus = Corpus.write(run.data.corpus, run.folder.corpus, run.data.pooled)
        with replacing(run.folder.index) as temporary:
            temporary.mkdir()
            run.parts.new_retriever().build(corpus, temporary)
        return {"passages": len(corpus)}
