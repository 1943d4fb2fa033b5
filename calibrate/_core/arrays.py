"""Names for the array types that pass between stages, and the padding of their lengths."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic_core import CoreSchema, core_schema


@dataclass(frozen=True)
class _AsLists:
    """Tells pydantic to store an array as nested lists, with null for NaN."""

    dtype: type

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda lists: np.array(lists, dtype=self.dtype),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda array: np.ma.masked_array(array, np.isnan(array)).tolist()
            ),
        )


Floats: TypeAlias = Annotated[NDArray[np.float64], _AsLists(np.float64)]
Integers: TypeAlias = Annotated[NDArray[np.int64], _AsLists(np.int64)]
Booleans: TypeAlias = Annotated[NDArray[np.bool_], _AsLists(np.bool_)]
# A float, a NumPy array or a JAX array or tracer: the equations run on all of them.
Array: TypeAlias = Any
Values: TypeAlias = Mapping[str, Array]


# Each leaves room beyond a whole number of years of months.
_LENGTHS = (1, 8, 14, 20, 28, 38, 50, 64, 80, 100)
_GROWTH = 1.2


def padded_length(count: int) -> int:
    length = next((each for each in _LENGTHS if each >= count), _LENGTHS[-1])
    while length < count:
        length = math.ceil(_GROWTH * length)
    return length


def padded_times(times: Floats) -> Floats:
    """Evenly spaced times, continued to the padded length. Others are left as they are."""
    if len(times) < 2:
        return times
    even = times[0] + (times[1] - times[0]) * np.arange(padded_length(len(times)))
    return even if np.allclose(even[: len(times)], times, rtol=1e-13, atol=0) else times


def padded_to(array: Array, shape: tuple[int, ...], fill: float = 0) -> Array:
    """The array at the start of one of that shape."""
    widths = [(0, new - old) for new, old in zip(shape, np.shape(array), strict=True)]
    return np.pad(array, widths, constant_values=fill)
