"""Serve an agent, its reward and its retriever over HTTP, with their docs at /docs.

  apex serve runs/mine                          POST /ask, /score and /retrieve
  apex serve EXPORT data.corpus=my_docs/        an exported agent, over your own corpus
  apex serve indexes/wiki --port 8001           POST /retrieve, in Search-R1's protocol
  apex serve reward=apex planner=few_shot data.train=FILE      POST /score, with no run

With APEX_RETRIEVER_TOKEN set, a request must have the header "Authorization: Bearer TOKEN".
"""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from apex.cli.options import add_folder_and_overrides, folder_and_overrides


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex serve`."""
    add_folder_and_overrides(parser, "a run, an export, or the `out` of an `apex index`")
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="(default: 127.0.0.1, this machine alone)")
    add("--port", type=int, default=8000, help="0 takes a free one (default: 8000)")
    add("--max-bytes", type=int, default=4_000_000, metavar="N", help="of a request (default: 4000000)")
    add("--max-queries", type=int, default=4096, metavar="N", help="or replies, in a request (default: 4096)")
    add("--max-topk", type=int, default=100, metavar="N", help="(default: 100)")


def run(options: Namespace) -> None:
    """Print the URL of each route, and serve until interrupted."""
    from apex.core.errors import require
    from apex.io.server import Limits
    from apex.serving.service import open_server

    limits = {name: getattr(options, name) for name in ("max_bytes", "max_queries", "max_topk")}
    for name, limit in limits.items():
        require(limit > 0, f"--{name.replace('_', '-')} must be above 0")
    require(options.host, "--host is empty; give an address, such as 127.0.0.1")
    folder, overrides = folder_and_overrides(options)
    with ExitStack() as closing:
        server = open_server(folder, overrides, options.config_dir, Limits(**limits), closing)

        def announce(address: str) -> None:
            print(*(address + path for path in server.paths), sep="\n", flush=True)

        server.run(options.host, options.port, announce)
