"""Store a corpus and index it, for many runs to share. The same command resumes.

  apex index wiki.jsonl.gz out=indexes/wiki retriever=pyserini
  apex index docs/ out=indexes/docs retriever=dense retriever.index=hnsw
  apex train data.corpus=indexes/wiki retriever=pyserini ...

Retrievers: bm25, pyserini, dense, hybrid.
"""

from argparse import ArgumentParser, Namespace

from apex.cli.options import add_encoding, add_overrides, encoding_override


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex index`."""
    parser.add_argument("corpus", metavar="CORPUS", help="files of passages, a folder of documents, or another index")
    add_overrides(parser)
    add_encoding(parser)


def run(options: Namespace) -> None:
    """Build the index, and print its folder."""
    from apex.runs.indexing import make_index

    print(make_index(options.corpus, [*options.overrides, *encoding_override(options)], options.config_dir))
