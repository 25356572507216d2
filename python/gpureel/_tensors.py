"""Marks for the blocks of a program's own pool."""

from collections.abc import Iterable

from . import _native
from ._errors import UsageError

#: The types that NumPy lacks, by PyTorch's names, with ours and their sizes.
NOT_IN_NUMPY = {
    "bfloat16": ("bf16", 2),
    "float8_e4m3fn": ("f8e4m3", 1),
    "float8_e5m2": ("f8e5m2", 1),
    "float8_e4m3fnuz": ("f8e4m3fnuz", 1),
    "float8_e5m2fnuz": ("f8e5m2fnuz", 1),
    "float8_e8m0fnu": ("f8e8m0", 1),
}

_SHORT_KINDS = {"float": "f", "int": "i", "uint": "u", "complex": "c"}


def _our_name(dtype: object) -> str:
    name = (dtype.__name__ if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")
    if name in NOT_IN_NUMPY:
        return NOT_IN_NUMPY[name][0]
    kind = name.rstrip("0123456789")
    return _SHORT_KINDS.get(kind, kind) + name.removeprefix(kind)


def mark_tensor(address: int, dtype: object, shape: Iterable[int], name: str = "") -> None:
    """Says that a block of the program's own pool now holds a tensor, in row-major order.

    Reports then speak of that, and not of the pool. The block ends at ``unmark_tensor``, at a mark that overlaps it, or
    when its pool is freed. PyTorch's own tensors need no mark, and take the name from one.

    Args:
        address: Where it starts.
        dtype: A type of NumPy's or PyTorch's, or a name such as ``"bfloat16"`` or ``"bf16"``.
        shape: Its extents.
        name: What reports are to call it.
    """
    try:
        _native.mark_tensor(address, _our_name(dtype), list(shape), name)
    except OverflowError:
        raise UsageError("an address and each extent must fit 64 bits, and not be negative") from None


def unmark_tensor(address: int) -> None:
    """Says that the block which was marked at an address has gone back to its pool."""
    _native.unmark_tensor(address)
