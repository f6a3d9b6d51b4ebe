"""Token sequences packed into one row, with every shared prefix stored once."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Branch:
    """A sequence's path through the tree, in which `path[start:]` are the nodes that it added."""

    path: Sequence[int]
    start: int
    root: int


class PrefixTree:
    """A trie of tokens, numbered in the order of its branches. Sequences under different roots share nothing."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.branches: list[Branch] = []
        self._children: dict[tuple[int, int], int] = {}

    def add(self, tokens: Sequence[int], root: int = 0) -> list[int]:
        """Insert a sequence, and return the node of each of its tokens."""
        path, parent, before = [], -1 - root, len(self.tokens)
        for depth, token in enumerate(tokens):
            node = self._children.setdefault((parent, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.depths.append(depth)
            path.append(parent := node)
        if added := len(self.tokens) - before:
            self.branches.append(Branch(path, len(path) - added, root))
        return path
