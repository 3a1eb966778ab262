"""Calls the functions that a library exports through `include/cubinet.cuh`, which has the other side of each layout here."""

from __future__ import annotations

import ctypes
import enum
import functools
import math
import operator
import struct
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ._places import Places

MOST_DIMS = 8
MOST_FLOAT32 = 3.4028235e38

# Each value takes 20 words: its data or number, a handle, the element type, the dimensions, 8 sizes and 8 strides.
TENSOR_FORMATS = [f"Q3q{dims}q{8 * (8 - dims)}x{dims}q{8 * (8 - dims)}x" for dims in range(MOST_DIMS + 1)]
CALL_FORMAT = "=qQQ"  # The device, the stream and the allocator.
RESULT_BYTES = 160 + 2048  # A value, and a message.

# As torch and as array interfaces name them. The first stands for any type.
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["any", "bool", *INTEGERS, "float16", "bfloat16", "float32", "float64"]
TYPE_STRINGS = ["-", "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "-", "f4", "f8"]


class Kind(enum.IntEnum):
    VOID = 0
    NUMBER = 1
    TEXT = 2
    TENSOR = 3
    STRIDED_TENSOR = 4
    HOST_TENSOR = 5


class Type(ctypes.Structure):
    _fields_ = [("kind", ctypes.c_int32), ("dtype", ctypes.c_int32), ("is_const", ctypes.c_int32)]


class Export(ctypes.Structure):
    _fields_ = [
        ("next", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("call", ctypes.c_void_p),
        ("types", ctypes.POINTER(Type)),
        ("count", ctypes.c_int64),
    ]


Call = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p)
Allocator = ctypes.CFUNCTYPE(
    ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64), ctypes.c_int64, ctypes.c_int64
)


class Array(NamedTuple):
    data: int
    dtype: int
    sizes: Sequence[int]
    strides: Sequence[int]
    is_contiguous: bool
    is_writable: bool
    # `None` on the host, and -1 on a GPU whose number is not known.
    device: int | None
    stream: int


@functools.cache
def _torch_dtype(dtype: object) -> int:
    name = str(dtype).removeprefix("torch.")
    return DTYPES.index(name) if name in DTYPES else -1


def _torch_stream(torch: Any, device: int) -> int:
    return int(torch._C._cuda_getCurrentRawStream(device))


def _array(value: Any, kept: list[Any]) -> Array:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        if value.layout != torch.strided or not (value.is_cuda or value.is_cpu) or value.is_neg() or value.is_conj():
            raise TypeError("must be a dense tensor whose values are in memory")
        device = value.get_device() if value.is_cuda else None
        stream = 0 if device is None else _torch_stream(torch, device)
        sizes, strides, dtype = value.shape, value.stride(), _torch_dtype(value.dtype)
        return Array(value.data_ptr(), dtype, sizes, strides, value.is_contiguous(), True, device, stream)
    on_gpu = getattr(value, "__cuda_array_interface__", None)
    interface = on_gpu or getattr(value, "__array_interface__", None)
    if interface is None or not isinstance(interface.get("data"), tuple):
        raise TypeError(f"must be a tensor, and is {type(value).__name__}")
    # For a NumPy scalar, it alone keeps the data alive.
    kept.append(interface)
    order, spelling = interface["typestr"][0], interface["typestr"][1:]
    dtype = TYPE_STRINGS.index(spelling) if spelling in TYPE_STRINGS and order != ">" else -1
    sizes = interface["shape"]
    strides = dense = [math.prod(sizes[index + 1 :]) for index in range(len(sizes))]
    if interface.get("strides") and dtype > 0:
        if any(stride % int(spelling[1:]) for stride in interface["strides"]):
            raise TypeError("must have strides of whole elements")
        strides = [stride // int(spelling[1:]) for stride in interface["strides"]]
    is_contiguous = all(sizes[index] <= 1 or strides[index] == dense[index] for index in range(len(sizes)))
    (data, is_read_only), stream = interface["data"], interface.get("stream") or 0
    device = getattr(getattr(value, "device", None), "id", -1) if on_gpu else None
    return Array(data, dtype, sizes, strides, is_contiguous, not is_read_only, device, stream)


def _check(array: Array, kind: int, dtype: int, is_const: bool) -> None:
    if (array.device is None) != (kind == Kind.HOST_TENSOR):
        raise TypeError("must be on a GPU" if array.device is None else "must be on the CPU")
    if not array.data and all(array.sizes):
        raise TypeError("must have data of its own; pass the plain tensor that it wraps")
    if array.dtype < 0 or dtype not in (0, array.dtype):
        found = DTYPES[array.dtype] if array.dtype > 0 else "a type that has no name here"
        raise TypeError(f"must hold {DTYPES[dtype] if dtype else 'plain numbers'}, and holds {found}")
    if not array.is_contiguous and kind != Kind.STRIDED_TENSOR:
        raise TypeError("must be contiguous; pass `.contiguous()`, or take a cubinet::StridedTensor")
    if not array.is_writable and not is_const:
        raise TypeError("is read-only; take a tensor of `const` elements")
    if len(array.sizes) > MOST_DIMS:
        raise TypeError(f"must have at most {MOST_DIMS} dimensions")


def _number(value: Any, dtype: str) -> tuple[str, object]:
    """Its format, and the value for that."""
    if dtype.startswith("float"):
        if not hasattr(value, "__float__"):
            raise TypeError(f"must be a number, and is {type(value).__name__}")
        if dtype == "float32" and MOST_FLOAT32 < abs(float(value)) < math.inf:
            raise OverflowError(f"is {value}, which does not fit in {dtype}")
        return "d152x", float(value)
    if dtype == "bool" and getattr(getattr(value, "dtype", None), "kind", None) == "b":
        value = bool(value)
    if not hasattr(value, "__index__"):
        raise TypeError(f"must be an integer, and is {type(value).__name__}")
    number, bits = operator.index(value), int(dtype.rpartition("int")[2]) if dtype != "bool" else 1
    least = -(1 << bits - 1) if dtype.startswith("int") else 0
    if not least <= number < least + (1 << bits):
        raise OverflowError(f"is {number}, which does not fit in {dtype}")
    return ("q152x" if number < 0 else "Q152x"), number


# Of the calls under way: the tensors that each has been given or has made, by the address of its result.
_made: dict[int, list[Any]] = {}


def _allocate(dtype: int, dims: int, sizes: Any, device: int, call: int) -> int | None:
    """Returns the address of the new tensor's data. With none, the C++ throws, and the caller raises the error."""
    try:
        import torch  # type: ignore[import-not-found, unused-ignore]

        place = "cpu" if device < 0 else f"cuda:{device}"
        _made[call].append(torch.empty(sizes[:dims], dtype=getattr(torch, DTYPES[dtype]), device=place))
        return int(_made[call][-1].data_ptr()) or 1
    except Exception as error:  # noqa: BLE001 (none can pass through C++)
        _made[call].append(error)
        return None


_allocator = Allocator(_allocate)
_ALLOCATOR_ADDRESS = ctypes.cast(_allocator, ctypes.c_void_p).value


def _function(export: Export, places: Places) -> Callable[..., Any]:
    name, call = export.name.decode(), Call(export.call)
    (returned, returned_dtype, _), *parameters = [
        (it.kind, it.dtype, it.is_const) for it in export.types[: export.count]
    ]

    def pack(args: tuple[Any, ...], kept: list[Any]) -> bytes:
        formats, values, device, stream = [CALL_FORMAT], [], -1, None
        for index, (kind, dtype, is_const) in enumerate(parameters):
            try:
                if kind == Kind.NUMBER:
                    spelling, number = _number(args[index], DTYPES[dtype])
                    formats.append(spelling)
                    values.append(number)
                    continue
                if kind == Kind.TEXT:
                    if not isinstance(args[index], str) or "\0" in args[index]:
                        raise TypeError("must be a string with no NUL")
                    kept.append(ctypes.create_string_buffer(args[index].encode()))
                    formats.append("Q152x")
                    values.append(ctypes.addressof(kept[-1]))
                    continue
                array = _array(args[index], kept)
                _check(array, kind, dtype, is_const)
                if array.device is not None and stream is None:
                    device, stream = array.device, array.stream
                elif array.device not in (None, -1, device) and device != -1:
                    raise TypeError(f"is on GPU {array.device}, and an earlier one is on GPU {device}")
            except (TypeError, OverflowError) as error:
                raise type(error)(f"argument {index + 1} of {name} {error}") from None
            formats.append(TENSOR_FORMATS[len(array.sizes)])
            values += [array.data, index, array.dtype, len(array.sizes), *array.sizes, *array.strides]
        torch = sys.modules.get("torch")
        if stream is None and torch is not None and torch.cuda.is_initialized():
            device = torch.cuda.current_device()
            stream = _torch_stream(torch, device)
        return struct.pack("".join(formats), -2 if stream is None else device, stream or 0, _ALLOCATOR_ADDRESS, *values)

    def function(*args: Any) -> Any:
        if len(args) != len(parameters):
            raise TypeError(f"{name} takes {len(parameters)} arguments, and was given {len(args)}")
        kept: list[Any] = []
        words, result = pack(args, kept), ctypes.create_string_buffer(RESULT_BYTES)
        tensors = _made[ctypes.addressof(result)] = list(args)
        try:
            has_failed = call(words, result)
        finally:
            del _made[ctypes.addressof(result)]
        if has_failed and tensors and isinstance(tensors[-1], Exception):
            raise tensors[-1]
        if has_failed:
            message = ctypes.string_at(ctypes.addressof(result) + 160).decode(errors="replace")
            raise RuntimeError(f"{name}: {places.translate(message)}")
        if returned == Kind.VOID:
            return None
        if returned != Kind.NUMBER:
            return tensors[struct.unpack_from("=8xq", result)[0]]
        spelling = {"f": "d", "b": "?", "i": "q", "u": "Q"}[DTYPES[returned_dtype][0]]
        return struct.unpack_from(f"={spelling}", result)[0]

    function.__name__ = function.__qualname__ = name
    return function


def import_library(name: str, path: Path, places: Places) -> ModuleType:
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise ImportError(f"{name} cannot be loaded: {error}") from None
    module = ModuleType(name)
    module.__file__ = str(path)
    library.cubinet_exports.restype = ctypes.c_void_p
    address = library.cubinet_exports()
    if not address:
        raise ImportError(f"{name} exports nothing; list its `functions`, or write CUBINET_EXPORT(name); in the code")
    while address:
        export = Export.from_address(address)
        if hasattr(module, export.name.decode()):
            raise ImportError(f"{name} exports {export.name.decode()} twice")
        setattr(module, export.name.decode(), _function(export, places))
        address = export.next
    return module
