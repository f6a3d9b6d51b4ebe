"""Groups sequences of similar length under a token budget, and pads them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def length_batches(lengths: Sequence[int], budget: int) -> list[list[int]]:
    """Return positions, longest first, in batches of at most `budget` padded tokens. A longer item goes alone."""
    batches: list[list[int]] = []
    for position in sorted(range(len(lengths)), key=lambda position: -lengths[position]):
        if batches and (len(batches[-1]) + 1) * lengths[batches[-1][0]] <= budget:
            batches[-1].append(position)
        else:
            batches.append([position])
    return batches


def pad(rows: Sequence[Sequence[int]], device: torch.device, left: bool = False) -> tuple[Tensor, Tensor]:
    """Return ids and mask, both [rows, longest]. The mask comes from lengths, so no token is mistaken for padding."""
    width = max(map(len, rows))
    ids, mask = np.zeros((2, len(rows), width), dtype=np.int64)
    for position, row in enumerate(rows):
        span = slice(width - len(row), width) if left else slice(0, len(row))
        ids[position, span], mask[position, span] = row, 1
    return torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device)
