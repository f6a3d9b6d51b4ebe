"""A stand-in for a GPU: tensors that report the device `meta`, and hold real tensors on the CPU.

It refuses what CUDA refuses: an operation on tensors of two devices, and any transfer or wait within a graph. A graph
replays the operations that it recorded, on the same memory, and runs no Python of the step's.
"""

from contextlib import contextmanager
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten, adam = torch.ops.aten, import_module("torch.optim.adam")
DEVICE, CPU = torch.device("meta"), torch.device("cpu")
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_READS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class DeviceError(Exception):
    """What CUDA would refuse. It is no `RuntimeError`, which the fast paths would take as a reason to fall back."""


class OnDevice(Tensor):
    """A tensor on the stand-in device."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise DeviceError(f"{func} was called after the stand-in device was put away")

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"OnDevice({self.held})"


class _FromPython(TorchFunctionMode):
    """Sends Python's numbers by way of the CPU, since torch drops those that go straight to `meta`."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and torch.device(kwargs.get("device") or CPU) == DEVICE:
            return func(*args, **kwargs | {"device": CPU}).to(DEVICE)
        if func in (Tensor.__getitem__, Tensor.__setitem__) and isinstance(args[0], OnDevice):
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(part) if isinstance(part, list | range) else part for part in parts)
            value = [v if isinstance(v, Tensor) else args[0].new_full((), v) for v in args[2:]]
            args = (args[0], index, *value)
        return func(*args, **kwargs)


class StandInDevice(TorchDispatchMode):
    """Runs each operation on the tensors that are held, and takes the place of the recorder of CUDA graphs."""

    def __init__(self):
        super().__init__()
        self.replays = 0
        self._graph = None
        self._undo = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        from_device = any(isinstance(each, OnDevice) for each in tensors)
        to_device = kwargs["device"] == DEVICE if kwargs.get("device") else from_device
        if not (from_device or to_device):
            return func(*args, **kwargs)
        self._check(func, args, tensors, to_device)
        held_args, held_kwargs = tree_map_only(OnDevice, lambda each: each.held, (args, kwargs))
        operation = partial(func, *held_args, **held_kwargs | ({"device": CPU} if kwargs.get("device") else {}))
        if self._graph is not None and func._schema.is_mutable:
            self._undo.append(partial(held_args[0].copy_, held_args[0].clone()))
        result = operation()
        if self._graph is not None and not func.is_view:
            self._graph.append((operation, [] if func._schema.is_mutable else tree_leaves(result)))
        given = {id(getattr(each, "held", each)): each for each in tensors} if func._schema.is_mutable else {}
        wrap = OnDevice if to_device else lambda each: each
        return tree_map_only(Tensor, lambda each: given[id(each)] if id(each) in given else wrap(each), result)

    def _check(self, func, args, tensors, to_device):
        on_host = [each for each in tensors if not isinstance(each, OnDevice) and each.ndim]
        indexes, reads = func.overloadpacket in _INDEXING, bool(_READS & set(func.tags))
        indices = [each for each in args[1] if each is not None] if indexes else []
        copies = func.overloadpacket in (aten._to_copy, aten.copy_)
        if not copies and any(all(each is not index for index in indices) for each in on_host):
            raise DeviceError(f"{func} has tensors on two devices")
        waits = any(index.dtype == torch.bool for index in indices) if indexes else reads
        if self._graph is not None and (waits or on_host or not to_device):
            raise DeviceError(f"{func} involves the host within a graph")

    def record(self, step):
        """Return the step as a graph. As on a GPU, recording it changes no tensor."""
        self._graph = graph = []
        try:
            step()
        finally:
            self._graph = None
            while self._undo:
                self._undo.pop()()

        def replay():
            self.replays += 1
            for operation, outputs in graph:
                for output, value in zip(outputs, tree_leaves(operation()), strict=False):
                    output.copy_(value)

        return SimpleNamespace(replay=replay)


@contextmanager
def stand_in_device(memory=2**30):
    """Yield the device. What only CUDA can answer is answered for it, and autocast, which it lacks, is off."""
    device, autocast = StandInDevice(), torch.autocast
    with pytest.MonkeyPatch.context() as patch, _FromPython(), device:
        patch.setattr("apex.models.fast.cuda_graph._recorder", lambda: device)
        patch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=memory))
        patch.setattr(torch, "autocast", lambda *_, **__: autocast("cpu", enabled=False))
        patch.setattr(adam, "_device_dtype_check_for_fused", lambda *_, **__: None)
        yield device


def move_to_device(network):
    """Do what `network.to` does for a GPU. For `meta` it would untie the weights."""
    moved = {w: torch.nn.Parameter(w.detach().to(DEVICE), w.requires_grad) for w in network.parameters()}
    moved |= {buffer: buffer.to(DEVICE) for buffer in network.buffers()}
    for module in network.modules():
        for tensors in (module._parameters, module._buffers):
            tensors.update({name: moved[tensor] for name, tensor in tensors.items() if tensor is not None})
