"""Moving small matrices, in either precision. Each has contiguous rows, and the target may be the larger.

Unless `ahead` is None, what lies that many bytes after the source is fetched meanwhile.
"""

from numba.core import cgutils

from fisherline.compiled.emitting import LANES, Code, Value, View, emitted


@emitted
def clear(code: Code, matrix: View) -> None:
    n_bytes = matrix.shape[0] * matrix.shape[1] * matrix.itemsize
    cgutils.memset(code.builder, code.builder.inttoptr(matrix.address(0, 0).raw, cgutils.voidptr_t), n_bytes.raw, 0)


@emitted
def copy_rows(code: Code, source: View, target: View, ahead: Value | None) -> None:
    n_rows, width = source.shape
    in_one_run = code.builder.and_(*(side.strides[0].test("==", width * side.itemsize) for side in (source, target)))
    n_runs, length = code.whole(1).where(in_one_run, n_rows), (n_rows * width).where(in_one_run, width)
    in_vectors = Value(code.builder, code.builder.and_(length.raw, length.like(-LANES)))
    with code.loop(0, n_runs) as i:
        with code.loop(0, in_vectors, LANES) as j:
            if ahead is not None:
                code.prefetch(source.address(i, j) + ahead)
            target[i, j] = source[i, j]
        with code.loop(in_vectors, length) as j:
            target.set_item((i, j), source.item(i, j))


@emitted
def transpose(code: Code, source: View, target: View, ahead: Value | None) -> None:
    n_rows, width = source.shape
    with code.builder.if_else(n_rows.at_most(width).test(">=", LANES)) as (in_blocks, singly):
        with in_blocks, code.loop(0, n_rows, LANES) as top, code.loop(0, width, LANES) as left:
            # The last block overlaps the one before it.
            i, j = top.at_most(n_rows - LANES), left.at_most(width - LANES)
            for r in range(LANES) if ahead is not None else ():
                code.prefetch(source.address(i + r, j) + ahead)
            a, b, c, d = (source[i + r, j] for r in range(LANES))
            for parity, order in enumerate(([0, 4, 2, 6], [1, 5, 3, 7])):
                upper, lower = a.shuffled(b, order), c.shuffled(d, order)
                target[j + parity, i] = upper.shuffled(lower, [0, 1, 4, 5])
                target[j + parity + 2, i] = upper.shuffled(lower, [2, 3, 6, 7])
        with singly, code.builder.if_else(n_rows.test(">", width)) as (tall, flat):
            with tall, code.loop(0, width) as j, code.loop(0, n_rows, unrolled=True) as i:
                target.set_item((j, i), source.item(i, j))
            with flat, code.loop(0, n_rows) as i, code.loop(0, width, unrolled=True) as j:
                target.set_item((j, i), source.item(i, j))
