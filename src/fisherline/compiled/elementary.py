"""exp and log without branches or library calls, so that loops around them vectorise.

Both are within two units in the last place of the exact value.
"""

import math
from typing import Any

import numba
from numba import types
from numba.extending import intrinsic

# Reassociation would undo the split of ln 2 into an exact head and a tail.
_exact = numba.njit(fastmath={"contract"}, error_model="numpy", forceinline=True)

_LN2_HEAD = 0.6931471803691238
_LN2_TAIL = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52
_EXP_SERIES = tuple((1 / math.factorial(k), 1 / math.factorial(k + 1)) for k in range(12, 1, -2))
_ATANH_SERIES = tuple(2 / k for k in range(21, 1, -2))
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


def _bitcast(source: Any, target: Any) -> Any:
    @intrinsic
    def cast(_: Any, value: Any) -> Any:
        return target(source), lambda context, builder, _, args: builder.bitcast(
            args[0], context.get_value_type(target)
        )

    return cast


_to_bits = _bitcast(types.float64, types.int64)
_from_bits = _bitcast(types.int64, types.float64)


@_exact
def exp(x: float) -> float:
    """e^x, with 0 below -708 and infinity above 709."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    power = rounded - _ROUNDER
    rest = (x - power * _LN2_HEAD) - power * _LN2_TAIL
    # In pairs of terms, which halves the chain of steps that wait for each other.
    square, series = rest * rest, 0.0
    for even, odd in _EXP_SERIES:
        series = series * square + (odd * rest + even)
    series = 1.0 + (series * square + rest)
    result = series * _from_bits((_to_bits(rounded) + 1023) << 52)
    result = 0.0 if x < -708.0 else result
    return math.inf if x > 709.0 else result


@_exact
def log(x: float) -> float:
    """ln x for a normal, positive x. Infinity and NaN pass through."""
    exponent = (_to_bits(x) - _SQRT_HALF_BITS) >> 52
    mantissa = _from_bits(_to_bits(x) - (exponent << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * square + coefficient
    power = _from_bits(_to_bits(_ROUNDER) + exponent) - _ROUNDER
    result = power * _LN2_HEAD + (2.0 * ratio + (ratio * square * series + power * _LN2_TAIL))
    return result if x < math.inf else x


@_exact
def log1p(x: float) -> float:
    """ln(1 + x) for x >= 0, accurate also where 1 + x rounds to 1."""
    total = 1.0 + x
    return log(total) + (x - (total - 1.0)) / total
