"""The same arithmetic on CPU, by faster kernels."""

import torch
from torch import Tensor
from transformers.activations import NewGELUActivation

_FEW_ROWS = 128
_LARGE_WEIGHT = 2**19


class _DecodingLinear(torch.nn.Linear):
    """torch's default matrix product copies the whole weight first, which is most of the work for a few rows."""

    def forward(self, input: Tensor) -> Tensor:
        few = input.numel() <= _FEW_ROWS * self.in_features
        if few and not torch.is_grad_enabled() and input.is_cpu and input.dtype == torch.float32:
            output: Tensor = torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
            return output
        return super().forward(input)


def use_fast_kernels(network: torch.nn.Module) -> None:
    onednn = torch.backends.cpu.get_cpu_capability().startswith("AVX") and hasattr(
        torch.ops.mkldnn, "_linear_pointwise"
    )
    for module in network.modules():
        if onednn and type(module) is torch.nn.Linear and module.weight.numel() > _LARGE_WEIGHT:
            module.__class__ = _DecodingLinear
        if isinstance(getattr(module, "act", None), NewGELUActivation):
            module.act = torch.nn.GELU(approximate="tanh")  # One kernel, where transformers spells it in eight.
