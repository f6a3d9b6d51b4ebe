"""Offer an index over Search-R1's protocol, at POST /retrieve.

  apex serve indexes/wiki
  apex serve indexes/wiki retriever=bm25_rerank --port 8001

With APEX_RETRIEVER_TOKEN set, a request must have the header "Authorization: Bearer TOKEN".
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from apex.cli.options import add_overrides


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex serve`."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="the `out` of an `apex index`, or a run")
    add_overrides(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="(default: 127.0.0.1, this machine alone)")
    add("--port", type=int, default=8000, help="0 takes a free one (default: 8000)")
    add("--max-bytes", type=int, default=4_000_000, metavar="N", help="of a request (default: 4000000)")
    add("--max-queries", type=int, default=4096, metavar="N", help="in a request (default: 4096)")
    add("--max-topk", type=int, default=100, metavar="N", help="(default: 100)")


def run(options: Namespace) -> None:
    """Print the server's URL, and serve until interrupted."""
    from apex.config.plugins import resolve
    from apex.core.errors import require
    from apex.runs.indexing import open_index

    limits = {name: getattr(options, name) for name in ("max_bytes", "max_queries", "max_topk")}
    for name, limit in limits.items():
        require(limit > 0, f"--{name.replace('_', '-')} must be above 0")
    require(options.host, "--host is empty; give an address, such as 127.0.0.1")
    retriever = open_index(options.folder, options.overrides, options.config_dir)
    serve = resolve("envs.retrieval.server.serve")
    serve(retriever, options.host, options.port, lambda url: print(url, flush=True), **limits)
