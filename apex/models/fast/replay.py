"""Gives the log-probs of turns that were just sampled, with their gradient and with no forward pass.

The values are the sampler's. Backward goes block by block: it redoes a block's attention and other cheap arithmetic,
reads its matrix products from the activation cache, and so holds one block's activations at a time.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from apex.core import Turn
from apex.models.fast.activation_cache import ActivationCache
from apex.models.fast.packed import packed_states
from apex.models.fast.tree_attention import TreeAttention
from apex.models.fast.tree_scorer import causal_tree, score_chunks


def replay(activations: ActivationCache, turns: Sequence[Turn], temperature: float) -> tuple[Tensor, int]:
    """Return log-probs as a `Scorer` does, and the tokens read. The cache must hold every turn, and is used up."""
    model, (tree, nodes) = activations.model, causal_tree(turns)
    cached: list[int] = []
    for branch in tree.branches:
        ids = tuple(tree.tokens[node] for node in branch.path)
        cached += [activations.rows[ids[: depth + 1]] for depth in range(branch.start, len(ids))]
    rows, tokens, depths = torch.tensor([cached, tree.tokens, tree.depths], device=model.device)

    def known_linear(layer: Any, input: Tensor) -> Tensor:
        weight = layer.weight if isinstance(layer, torch.nn.Linear) else layer.weight.T  # GPT-2's is transposed.
        output: Tensor = _KnownLinear.apply(input, weight, layer.bias, [activations.take(layer, rows)])
        return output

    def known_block(block: Any, forward: Callable[..., Tensor], hidden: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        def redo(hidden: Tensor) -> Tensor:
            with _forwards(
                {layer: partial(known_linear, layer) for layer in activations.blocks[block] if activations.has(layer)}
            ):
                return forward(hidden, *args, **kwargs)

        return _deferred(redo, hidden, activations.take(block, rows))

    with _forwards({block: partial(known_block, block, block.forward) for block in activations.blocks}):
        hidden = packed_states(model, tokens, depths, TreeAttention(model, tree))
    sampled = torch.tensor([logprob for turn in turns for logprob in turn.logprobs], device=model.device)
    logprobs = torch.empty_like(sampled)
    for score, states, places in score_chunks(model, turns, hidden, nodes, temperature):
        logprobs[places] = _deferred(partial(_first, score), states, sampled[places])
    return logprobs, len(rows)


def _first(score: Callable[[Tensor], tuple[Tensor, Tensor]], states: Tensor) -> Tensor:
    return score(states)[0]


def _deferred(function: Callable[[Tensor], Tensor], input: Tensor, output: Tensor) -> Tensor:
    """Return `output`, the known value of `function(input)`. The function itself runs only in backward."""
    # Its weights need a gradient even where its input, from frozen embeddings, does not.
    result: Tensor = _Deferred.apply(function, input if input.requires_grad else input.requires_grad_(), [output])
    return result


class _Deferred(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, function: Callable[[Tensor], Tensor], input: Tensor, known: list[Tensor]) -> Tensor:
        context.function = function
        context.save_for_backward(input)
        return known[0]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor | None, None]:
        input = context.saved_tensors[0].detach().requires_grad_()
        with torch.enable_grad():
            torch.autograd.backward(context.function(input), gradients)
        return None, input.grad, None


class _KnownLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor, bias: Tensor | None, known: list[Tensor]) -> Tensor:
        context.save_for_backward(input, weight)
        return known[0]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (input, weight), gradient, needs = context.saved_tensors, gradients[0][0], context.needs_input_grad
        return (
            (gradient @ weight)[None] if needs[0] else None,
            gradient.T @ input[0] if needs[1] else None,
            gradient.sum(0) if needs[2] else None,
            None,
        )


@contextmanager
def _forwards(replacements: Mapping[Any, Callable[..., Tensor]]) -> Iterator[None]:
    """Replace these modules' forward methods within the block."""
    own = {module: vars(module).get("forward") for module in replacements}
    for module, forward in replacements.items():
        module.forward = forward
    try:
        yield
    finally:
        for module, original in own.items():
            del module.forward
            if original:
                module.forward = original
