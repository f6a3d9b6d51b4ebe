"""The stage that gives a run its corpus and its index."""

from pathlib import Path
from typing import Any

from apex.core.hashing import digest
from apex.core.protocols import run_check
from apex.io.corpus import StoredCorpus
from apex.io.storage import link
from apex.runs.indexing import build_index
from apex.runs.stage import Run


class Index:
    """A stage that stores the corpus in the run folder and indexes it, or links to an index that is already built."""

    name = "index"
    reads = ("retriever",)

    def check(self, run: Run) -> None:
        """Refuse a retriever or an index that cannot be used, unless the run is finished and needs neither."""
        if run.pending:
            run_check(retriever := run.resources.retrieval.new())
            if run.data.index and isinstance(run.data.corpus, StoredCorpus):
                retriever.open(run.data.corpus, run.data.index)

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.corpus, run.folder.index]

    def run(self, run: Run) -> dict[str, Any]:
        if isinstance(corpus := run.data.corpus, StoredCorpus):
            link(corpus.folder, run.folder.corpus, copy=False)
        else:
            corpus = StoredCorpus.write(corpus, run.folder.corpus, run.data.pooled)
        if run.data.index:
            link(run.data.index, run.folder.index, copy=False)
        else:
            key = digest([run.keys[self.name], run.code[self.name]])
            build_index(run.resources.retrieval.new(), corpus, run.folder.index, key)
        return {"passages": len(corpus)}
