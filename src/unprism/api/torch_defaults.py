"""Keeps a calling program's torch settings out of a solve, and gives them back afterwards."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Full float32 precision, new tensors on the CPU, autograd on and autocast off."""
    with _PROCESS_WIDE.held(), ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for kind in ("cpu", "cuda"):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        # Only where it is needed, since a device context slows every operation.
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


class _ProcessWide:
    """All threads share the default type and the precision: the last to finish restores them."""

    def __init__(self) -> None:
        self.lock, self.holders, self.restore = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.restore.enter_context(_full_float32())
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.restore.close()


_PROCESS_WIDE = _ProcessWide()


@contextmanager
def _full_float32() -> Iterator[None]:
    """No float64 by default, and no TF32 or bfloat16 inside products and convolutions."""
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    operations = [backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv]
    with ExitStack() as restore:
        restore.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        for operation in operations:
            restore.callback(_restore_precision, operation, operation.fp32_precision)
        # torch's older switches must agree with the newer ones. It refuses to read them if the
        # caller has used only the newer, and then they are left alone.
        with suppress(RuntimeError):
            older = torch.get_float32_matmul_precision()
            restore.callback(torch.set_float32_matmul_precision, older)
            torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            restore.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        for operation in operations:
            operation.fp32_precision = "ieee"
        yield


def _restore_precision(operation: Any, precision: str) -> None:
    """A precision that was inherited from the backend's is inherited again."""
    operation.fp32_precision = "none"
    if operation.fp32_precision != precision:
        operation.fp32_precision = precision
