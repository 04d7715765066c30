"""From many rows of scores to classes or probabilities. Each kernel returns whether all scores were finite."""

from fisherline.compiled.elementary import exp
from fisherline.compiled.jit import Floats2, Out, Out2, OutPositions, kernel


@kernel
def best_class(scores: Floats2, count: int, out: OutPositions) -> bool:
    check = 0.0
    for i in range(len(scores)):
        best, top = 0, scores[i, 0]
        check += top * 0.0
        for k in range(1, count):
            score = scores[i, k]
            check += score * 0.0
            best = k if score > top else best
            top = score if score > top else top
        out[i] = top > 0 if count == 1 else best
    return check == 0


@kernel
def softmax(scores: Floats2, count: int, out: Out2, flat: Out) -> bool:
    """`flat` is `out` seen as one row, so that a single loop takes every exponential."""
    check = 0.0
    for i in range(len(scores)):
        top = max(scores[i, 0], 0.0) if count == 1 else scores[i, 0]
        for k in range(count):
            check += scores[i, k] * 0.0
            top = scores[i, k] if scores[i, k] > top else top
        if count == 1:
            out[i, 0], out[i, 1] = -top, scores[i, 0] - top
        else:
            for k in range(count):
                out[i, k] = scores[i, k] - top
    for position in range(len(flat)):
        flat[position] = exp(flat[position])
    for i in range(len(out)):
        total = 0.0
        for k in range(out.shape[1]):
            total += out[i, k]
        scale = 1.0 / total
        for k in range(out.shape[1]):
            out[i, k] *= scale
    return check == 0
