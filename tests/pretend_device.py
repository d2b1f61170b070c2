"""A second device for machines without one. It computes on the CPU, by CUDA's rules of mixing."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from unprism.optics import operator
from unprism.priors import shrinkage, weights

DEVICE, CPU = torch.device("meta"), torch.device("cpu")
aten = torch.ops.aten
# These take their indices from the CPU too.
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class MixedDevicesError(Exception):
    pass


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            strides=values.stride(),
            storage_offset=values.storage_offset(),
            dtype=values.dtype,
            device=DEVICE,
        )
        tensor.on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})

    def tolist(self):
        return self.on_cpu.tolist()


class DeviceGenerator(torch.Generator):
    """The dispatcher hands on a new Python object, so a device's generator is known by its seed."""

    seeds = set()  # noqa: RUF012

    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.pretends = torch.device(device) == DEVICE

    def manual_seed(self, seed):
        if self.pretends:
            self.seeds.add(seed)
        return super().manual_seed(seed)


def _run(operation, args, kwargs):
    leaves = tree_leaves((args, kwargs))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    on_device = any(isinstance(tensor, OnDevice) for tensor in tensors)
    if on_device and operation.overloadpacket is not aten.copy_:
        checked = tensors
        if operation.overloadpacket in INDEXING:
            checked = [args[0], *args[2:3]]
        written = tensors[0] if operation._schema.is_mutable else None
        # A single number on the CPU may join in, but cannot be written to.
        if any(not isinstance(t, OnDevice) and (t.ndim or t is written) for t in checked):
            raise MixedDevicesError(f"{operation} got tensors on two devices")
    if kwargs.get("device") is not None:
        on_device, kwargs = kwargs["device"] == DEVICE, kwargs | {"device": CPU}
    for leaf in leaves:
        if isinstance(leaf, torch._C.Generator):
            generator_on_device = leaf.initial_seed() in DeviceGenerator.seeds
            if generator_on_device != on_device:
                raise MixedDevicesError(f"{operation} got another device's generator")

    plain_args, plain_kwargs = tree_map_only(OnDevice, lambda t: t.on_cpu, (args, kwargs))
    result = operation(*plain_args, **plain_kwargs)
    if operation.overloadpacket is aten.copy_:
        return args[0]
    if not on_device:
        return result
    result = tree_map_only(torch.Tensor, OnDevice, result)
    if operation._schema.is_mutable and result is not None:
        return return_and_correct_aliasing(operation, args, kwargs, result)
    return result


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


class _Constructors(TorchFunctionMode):
    """Tensors that are made from Python's data do not pass the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor and isinstance(args[0], OnDevice):
            return OnDevice(args[0].on_cpu.new_tensor(*args[1:], **kwargs))
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": CPU}).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(i) if isinstance(i, list) else i for i in index)
            args = (args[0], index, *args[2:])
        return function(*args, **kwargs)


@contextmanager
def pretend_device():
    _forget_tensors()
    try:
        with mock.patch("torch.Generator", DeviceGenerator), _Constructors(), _Operations():
            yield DEVICE
    finally:
        _forget_tensors()


def _forget_tensors():
    """A cache cannot tell the pretend device from the meta device, whose name it borrows."""
    for cached in (shrinkage._cosines, operator._line_shares, weights.Weights.network):
        cached.cache_clear()
