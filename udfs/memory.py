"""Machine instructions that numba has no spelling for. Like indexing, they check bounds only if numba is told to."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import do_boundscheck

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic  # callers don't pass the first argument
_WORD, _FLAG = ir.IntType(64), ir.IntType(32)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, of: Any = _WORD) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    if context.enable_boundscheck and of is _WORD:  # a prefetch may point anywhere
        size = builder.mul(array.nitems, array.itemsize)
        for offset in (0, 7):
            at = builder.add(builder.mul(arguments[1], array.itemsize), _WORD(offset))
            do_boundscheck(context, builder, at, size)
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), of.as_pointer())


@intrinsic
def load_word(typing: Any, data: Any, at: Any) -> Any:
    """The eight bytes from `data[at]` as one little-endian number, aligned or not."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), typ=_WORD, align=1)

    return types.uint64(data, types.int64), generate


@intrinsic
def store_word(typing: Any, data: Any, at: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return types.void(data, types.int64, types.uint64), generate


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start to fetch an element of a contiguous array, counted flat, that will soon be written."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _FLAG, _FLAG, _FLAG])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [address, *map(_FLAG, (1, 3, 1))])

    return types.void(array, types.int64), generate
