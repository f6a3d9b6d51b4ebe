"""Dense retrieval with faiss."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from apex.core import Corpus, Hit, InputError
from apex.core.errors import require
from apex.core.progress import progress
from apex.io.storage import link, read_versioned, remove, write_json
from envs.retrieval.header import FORMAT, opening, write_header
from envs.retrieval.vectors import encode, passage_text

if TYPE_CHECKING:
    from apex.models import DualEncoder

_PROBE = "The lighthouse at the river's mouth was built in 1874."
"""A text whose vector identifies an encoder, wherever that is kept and whatever it is called."""
_CODES = 256
_ADDED_AT_ONCE = 65536


def _gives(encoder: "DualEncoder", probe: list[float]) -> bool:
    """Whether this is the encoder's vector for the probe's text."""
    return len(probe) == encoder.width and float(encoder.passages([_PROBE]).ravel() @ probe) > 0.9995


class Dense:
    """A `Retriever` that searches a dual encoder's vectors in a memory-mapped index. An empty query finds nothing."""

    def __init__(
        self,
        encoder: "DualEncoder",
        index: Literal["flat", "hnsw", "ivfpq"] = "flat",
        links: PositiveInt = 32,
        code_bytes: PositiveInt = 96,
        effort: PositiveInt = 128,
        adopt: str | None = None,
    ) -> None:
        """`links` is for HNSW, and `code_bytes` for IVF-PQ. A search looks at `effort` candidates or lists.

        `adopt` is a faiss index of the corpus, in its order, that is used in place of building one.
        """
        fits = index != "ivfpq" or encoder.width % code_bytes == 0
        require(fits, f"code_bytes must divide {encoder.width}, the width of the encoder's vectors")
        self._encoder, self._kind, self._effort, self._adopt = encoder, index, effort, adopt
        own = {"flat": {}, "hnsw": {"links": links}, "ivfpq": {"code_bytes": code_bytes}}[index]
        self._settings: dict[str, Any] = {"index": index, **own, **encoder.settings}

    def build(self, corpus: Corpus, folder: Path) -> None:
        if self._adopt:
            self._take_over(Path(self._adopt).expanduser(), corpus, folder)
        else:
            self._build(corpus, folder)

    def _build(self, corpus: Corpus, folder: Path) -> None:
        import faiss

        enough = self._kind != "ivfpq" or len(corpus) >= _CODES
        require(enough, f"index=ivfpq needs {_CODES} passages to learn from, and there are {len(corpus)}; use flat")
        probe = self._probe()
        begun, made_by = folder / "vectors.json", {"corpus": corpus.fingerprint, "settings": self._encoder.settings}
        before = read_versioned(begun, FORMAT) if begun.exists() else {}
        if any(before.get(key) != value for key, value in made_by.items()) or not _gives(
            self._encoder, before["probe"]
        ):
            remove(folder / "vectors.f16")
            write_json(begun, {"format": FORMAT, "probe": probe.tolist()} | made_by)
        vectors = encode(corpus, self._encoder, folder / "vectors.f16")
        index = self._empty_index(vectors)
        with progress("indexing") as report:
            for start in range(0, len(corpus), _ADDED_AT_ONCE):
                index.add(vectors[start : start + _ADDED_AT_ONCE].astype(np.float32))
                report(index.ntotal, len(corpus), "")
        faiss.write_index(index, str(folder / "index.faiss"))
        write_header(folder, "dense", corpus, self._settings, encoder=self._encoder.name, probe=probe.tolist())
        for path in (begun, folder / "vectors.f16"):
            path.unlink()

    def open(self, corpus: Corpus, folder: Path) -> None:
        import faiss

        with opening(folder, "dense", corpus, self._settings) as header:
            # Up to 0.2.0 every encoder was mean-pooled, and queries must be encoded as the passages were.
            encoders = (self._encoder, self._encoder.mean_pooled())
            builder = next((each for each in encoders if _gives(each, header["probe"])), None)
            require(
                builder,
                f"{folder}: was built with another encoder ({header['encoder']}, as it was then); use that one, or "
                "build the index again",
            )
            self._corpus, self._query_encoder = corpus, builder or self._encoder
            self._index: Any = faiss.read_index(str(folder / "index.faiss"), faiss.IO_FLAG_MMAP_IFC)
        self._set_effort()

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        asked, k = [query for query in dict.fromkeys(queries) if query.strip()], min(k, len(self._corpus))
        hits = {}
        if asked and k > 0:
            vectors = self._query_encoder.queries(asked)
            for query, scores, found in zip(asked, *self._index.search(vectors, k), strict=True):
                hits[query] = [Hit(self._corpus[i], float(s)) for i, s in zip(found, scores, strict=True) if i >= 0]
        return [list(hits.get(query, ())) for query in queries]

    def _take_over(self, file: Path, corpus: Corpus, folder: Path) -> None:
        """Link to someone else's index, once a sample of the passages has found itself in it."""
        import faiss

        try:
            self._index = index = faiss.read_index(str(file), faiss.IO_FLAG_MMAP_IFC)
        except RuntimeError as error:
            raise InputError(f"retriever.adopt: {file} is not a faiss index; give the index's own file") from error
        counts = f"{index.ntotal:,} vectors, and the corpus {len(corpus):,} passages"
        require(index.ntotal == len(corpus), f"{file}: has {counts}; give the corpus that it was built from")
        fix = "set retriever.encoder.model to the encoder that built it"
        require(index.d == self._encoder.width, f"{file}: has vectors of width {index.d}; {fix}")
        self._set_effort()
        sample = np.linspace(0, len(corpus) - 1, min(len(corpus), 16), dtype=int)
        found = index.search(self._encoder.passages([passage_text(corpus[i]) for i in sample.tolist()]), 3)[1]
        in_place = (found == sample[:, None]).any(1).mean() >= 0.75
        require(in_place, f"{file}: its vectors are not those of these passages, in this order; {fix}")
        link(file, folder / "index.faiss", copy=False)
        write_header(folder, "dense", corpus, self._settings, encoder=self._encoder.name, probe=self._probe().tolist())

    def _set_effort(self) -> None:
        import faiss

        if hasattr(self._index, "hnsw") or hasattr(self._index, "nprobe"):
            knob = "efSearch" if hasattr(self._index, "hnsw") else "nprobe"
            faiss.ParameterSpace().set_index_parameter(self._index, knob, self._effort)

    def _probe(self) -> NDArray[np.float32]:
        return self._encoder.passages([_PROBE]).ravel()

    def _empty_index(self, vectors: NDArray[np.float16]) -> Any:
        import faiss

        count, width = vectors.shape
        if self._kind != "ivfpq":
            recipe = "Flat" if self._kind == "flat" else f"HNSW{self._settings['links']}"
            return faiss.index_factory(width, recipe, faiss.METRIC_INNER_PRODUCT)
        lists = max(1, min(round(4 * math.sqrt(count)), count // 40))
        recipe = f"IVF{lists},PQ{self._settings['code_bytes']}np"
        index: Any = faiss.index_factory(width, recipe, faiss.METRIC_INNER_PRODUCT)
        index.pq.cp.min_points_per_centroid = 1  # Or a small corpus gets a warning for each byte of the code.
        sample = np.random.default_rng(0).choice(count, min(count, max(40 * lists, 40 * _CODES)), replace=False)
        index.train(vectors[np.sort(sample)].astype(np.float32))
        return index
