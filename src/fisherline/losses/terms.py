"""Loss, slope and curvature for a tile of rows, for use inside kernels.

Each function reads m targets and weights, and scores Z (K, m). It writes the weighted slopes to R and
the weighted curvatures to H (the softmax writes its probabilities there), and returns the weighted loss:
minus the log-likelihood for classes, and half the deviance for quantities. `spare` has five scratch rows.
"""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from fisherline.arrays import Array
from fisherline.compiled.elementary import exp, log, log1p
from fisherline.compiled.jit import device, inline
from fisherline.losses.kinds import IDENTITY, INVERSE, LOG, PROBIT, Binomial, Logit, MeanVariance, Poisson, Softmax

_TINY = 1e-300
_SMALLEST_MEAN = 1e-100
_LOG_SMALLEST_MEAN = math.log(_SMALLEST_MEAN)


@inline
def logit_terms(z: float, y: float) -> tuple[float, float, float]:
    """The loss, slope and curvature of one score."""
    tail = exp(-abs(z))
    larger = 1.0 / (1.0 + tail)
    smaller = tail * larger
    # The share of the row that lies on the side which the score does not favour.
    against = 1.0 - y if z > 0 else y
    return log1p(tail) + against * abs(z), against - smaller if z > 0 else smaller - against, smaller * larger


@device
def _logit(loss: Logit, m: int, y: Array, w: Array, Z: Array, R: Array, H: Array, spare: Array) -> float:
    total = 0.0
    for i in range(m):
        value, slope, curvature = logit_terms(Z[0, i], y[i])
        total += w[i] * value
        R[0, i], H[0, i] = w[i] * slope, w[i] * curvature
    return total


@device
def _softmax(loss: Softmax, m: int, y: Array, w: Array, Z: Array, R: Array, H: Array, spare: Array) -> float:
    top, sums = spare[0], spare[1]
    for i in range(m):
        top[i], sums[i] = -math.inf, 0.0
    for k in range(len(Z)):
        for i in range(m):
            top[i] = Z[k, i] if Z[k, i] > top[i] else top[i]
    for k in range(len(Z)):
        for i in range(m):
            H[k, i] = exp(Z[k, i] - top[i])
            sums[i] += H[k, i]
    total = 0.0
    for i in range(m):
        total += w[i] * log(sums[i])
        sums[i] = 1.0 / sums[i]
    for k in range(len(Z)):
        for i in range(m):
            H[k, i] *= sums[i]
            R[k, i] = w[i] * H[k, i]
    for i in range(m):
        own = np.uint64(y[i])
        R[own, i] -= w[i]
        total += w[i] * (top[i] - Z[own, i])
    return total


@inline
def _probit(z: float, tail: float) -> tuple[float, float, float, float]:
    """`tail` is the normal's beyond |z|."""
    log_density, inverse = -0.5 * (z * z + math.log(2 * math.pi)), 1 / (z * z)
    density, far = exp(log_density), abs(z) > 37
    # Far out the tail underflows, and its ratio to the density comes from a series.
    ratio = (1 + inverse * (-1 + inverse * (3 + inverse * (-15 + 105 * inverse)))) / abs(z) if far else tail / density
    smaller, larger = log_density + log(ratio), -log1p(tail / (1 - tail))
    steep, gentle = 1 / ratio, density / (1 - tail)
    return (larger, smaller, gentle, steep) if z > 0 else (smaller, larger, steep, gentle)


@device
def _binomial(loss: Binomial, m: int, y: Array, w: Array, Z: Array, R: Array, H: Array, spare: Array) -> float:
    """The library's calls have loops of their own, so that the rest vectorises."""
    # With mean p: log p, log(1 - p), p'/p, p'/(1 - p) and p''/p'.
    log_yes, log_no, rise, fall, bend = spare[0], spare[1], spare[2], spare[3], spare[4]
    if loss.link == PROBIT:
        for i in range(m):
            R[0, i], bend[i] = 0.5 * math.erfc(abs(Z[0, i]) * math.sqrt(0.5)), -Z[0, i]
        for i in range(m):
            log_yes[i], log_no[i], rise[i], fall[i] = _probit(Z[0, i], R[0, i])
    else:
        for i in range(m):
            fall[i] = exp(min(Z[0, i], 300.0))
        for i in range(m):
            R[0, i] = -math.expm1(-fall[i])
        for i in range(m):
            z, hazard = Z[0, i], fall[i]
            own = z if z < -36 else log(R[0, i])
            log_yes[i], log_no[i], rise[i], bend[i] = own, -hazard, exp(z - hazard - own), 1 - hazard
    total = 0.0
    for i in range(m):
        yes, no, up, down = y[i], 1 - y[i], rise[i], fall[i]
        total -= w[i] * (yes * log_yes[i] + no * log_no[i])
        observed = yes * up * (up - bend[i]) + no * down * (down + bend[i])
        R[0, i], H[0, i] = w[i] * (no * down - yes * up), w[i] * (max(observed, 0.0) if loss.observed else up * down)
    return total


@device
def _poisson(loss: Poisson, m: int, y: Array, w: Array, Z: Array, R: Array, H: Array, spare: Array) -> float:
    total = 0.0
    for i in range(m):
        mean = max(exp(Z[0, i]), _SMALLEST_MEAN) if w[i] > 0 else 0.0
        total += w[i] * (y[i] * (log(max(y[i], _TINY)) - Z[0, i]) - (y[i] - mean))
        R[0, i], H[0, i] = w[i] * (mean - y[i]), w[i] * mean
    return total


@device
def _means(link: int, m: int, z: Array, mean: Array, slope: Array, bend: Array, log_mean: Array) -> None:
    """The inverse link, its two derivatives and its logarithm."""
    if link == LOG:
        for i in range(m):
            mean[i] = slope[i] = bend[i] = max(exp(z[i]), _SMALLEST_MEAN)
            log_mean[i] = z[i]
        return
    for i in range(m):
        if link == IDENTITY:
            mean[i], slope[i], bend[i] = z[i], 1.0, 0.0
        elif link == INVERSE:
            mean[i], slope[i], bend[i] = 1 / z[i], -1 / (z[i] * z[i]), 2 / (z[i] * z[i] * z[i])
        else:
            mean[i], slope[i], bend[i] = z[i] * abs(z[i]), 2 * z[i], 2.0
        # A mean outside the family's range makes the loss NaN, and the step is then shortened.
        log_mean[i] = log(mean[i]) if mean[i] > 0 else math.nan


@device
def _half_deviances(loss: MeanVariance, m: int, y: Array, mean: Array, log_mean: Array, out: Array) -> None:
    power, theta = loss.power, loss.theta
    if power == 0:
        for i in range(m):
            out[i] = 0.5 * (y[i] - mean[i]) * (y[i] - mean[i])
        return
    for i in range(m):
        out[i] = log(max(y[i], _TINY)) - log_mean[i]
    if theta > 0:
        for i in range(m):
            out[i] = y[i] * out[i] - (y[i] + theta) * log1p((y[i] - mean[i]) / (mean[i] + theta))
    elif power == 1:
        for i in range(m):
            out[i] = y[i] * out[i] - (y[i] - mean[i])
    elif power == 2:
        for i in range(m):
            out[i] = (y[i] - mean[i]) / mean[i] - out[i]
    else:
        for i in range(m):
            own = exp((2 - power) * (out[i] + log_mean[i])) if y[i] > 0 else 0.0
            fitted = exp((1 - power) * log_mean[i])
            out[i] = (own / (2 - power) - y[i] * fitted) / (1 - power) + mean[i] * fitted / (2 - power)


@device
def _mean_variance(loss: MeanVariance, m: int, y: Array, w: Array, Z: Array, R: Array, H: Array, spare: Array) -> float:
    mean, slope, bend, log_mean, deviance = spare[0], spare[1], spare[2], spare[3], spare[4]
    _means(loss.link, m, Z[0], mean, slope, bend, log_mean)
    _half_deviances(loss, m, y, mean, log_mean, deviance)
    total, power, spread = 0.0, loss.power, 1 / loss.theta if loss.theta > 0 else 0.0
    for i in range(m):
        # 1 / V and V' / V, for the variance function V.
        precision = 1.0 if power == 0 else exp(-power * max(log_mean[i], _LOG_SMALLEST_MEAN)) / (1 + spread * mean[i])
        growth = 0.0 if power == 0 else power / mean[i] + spread / (1 + spread * mean[i])
        error, expected = mean[i] - y[i], slope[i] * precision * slope[i]
        observed = expected + error * (bend[i] * precision - expected * growth)
        counted = w[i] > 0
        total += w[i] * deviance[i] if counted else 0.0
        R[0, i] = w[i] * error * (slope[i] * precision) if counted else 0.0
        H[0, i] = w[i] * (max(observed, 0.0) if loss.observed else expected) if counted else 0.0
    return total


_FORMS = {Logit: _logit, Softmax: _softmax, Binomial: _binomial, Poisson: _poisson, MeanVariance: _mean_variance}


def loss_terms(loss: Any, *args: Any) -> float:
    raise NotImplementedError("a device function cannot be called from Python")


@overload(loss_terms, jit_options={"no_cfunc_wrapper": True})
def _choose(loss, *args):  # type: ignore[no-untyped-def]
    form = _FORMS[loss.instance_class]
    return lambda loss, *args: form(loss, *args)
