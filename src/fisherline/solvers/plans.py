"""Approximations of a loss's Hessian, from cheap to exact, and what each one costs.

diagonal  one number for each parameter
blocks    one matrix for each score; with a single score that is the whole Hessian
pairs     the softmax's whole Hessian, sum over k < l of (e_k - e_l)(e_k - e_l)' (x) sum w p_k p_l z z'
"""

import math
from typing import Literal, NamedTuple

MOST_PAIRED_CLASSES = 128
CHEAP_COST = 2.5
_MOST_MATRIX_ENTRIES = 2**27
_MOST_NARROW_WIDTH, _MOST_NARROW_PRODUCTS = 20, 1000
_MOST_BATCHED_WIDTH = 32


class Plan(NamedTuple):
    """`terms` is the sample's size for each row of data, or infinite. `cost` is in passes over the data.

    `residuals` asks for the Gram matrix under squared slopes as well, if it can be had in the same pass.
    """

    form: Literal["diagonal", "blocks", "pairs"]
    terms: float = math.inf
    cost: float = 0
    residuals: bool = False


def exact_plan(count: int) -> Plan:
    return Plan("blocks" if count == 1 else "pairs")


def pair_count(count: int) -> int:
    """Of Gram matrices in the whole Hessian."""
    return max(1, count * (count - 1) // 2)


def is_narrow(width: int, entries: int | None, count: int) -> bool:
    """Whether the whole Hessian is best summed in the visit that finds the loss, along tiles of columns."""
    products = pair_count(count) * (width + 1) * (width + 2) / 2
    return entries is None and width <= _MOST_NARROW_WIDTH and products <= _MOST_NARROW_PRODUCTS


def is_batched(width: int, count: int) -> bool:
    """Whether the blocks are so many and small that one matrix product should sum them all."""
    return width <= min(_MOST_BATCHED_WIDTH, count)


def plans(n_rows: int, width: int, entries: int | None, count: int) -> list[Plan]:
    """Ever better plans for `count` scores. Costs are estimated in nanoseconds, from the shape alone."""
    if is_narrow(width, entries, count):
        products = pair_count(count) * (width + 1) * (width + 6) / 2
        return [exact_plan(count)._replace(cost=0.06 * products / (width * (0.5 + count / 6) + 8 * count))]
    stored = width if entries is None else entries / n_rows
    lanes = -(-count // 4) * 4
    row_cost = max(0.8 * width, width * lanes / 9) if entries is None else stored * (2 + count)
    pass_cost = n_rows * (row_cost + 8 * count) + 20 * width * count + 300_000
    dense_term = width * (width + 12) / 38 + 2 * width + 30
    order = (width + 1) * count
    found = [Plan("diagonal", cost=1.5)]

    def add(form: Literal["blocks", "pairs"], groups: int, term_cost: float, fixed: float, sampled: bool) -> None:
        terms = max(10 * order, 0.2 * pass_cost / term_cost, min(200 * order, 2 * pass_cost / term_cost))
        # Drawing a sample takes time of its own, which few columns do not repay.
        most = min(n_rows * groups / 2, n_rows * (groups / 1.5 - (width + 40) / term_cost))
        while sampled and terms < most:
            cost = (fixed + terms * term_cost + n_rows * (width / 4 + 3 * count)) / pass_cost
            found.append(Plan(form, terms / n_rows, cost))
            terms *= 4
        found.append(Plan(form, math.inf, (fixed + n_rows * groups * term_cost) / pass_cost))

    if is_batched(width, count):
        add("blocks", count, (width + 1) * (width + 2) / 30 * (1 + 30 / count) + 5, 10 * count * width**2, False)
    elif count * width**2 <= _MOST_MATRIX_ENTRIES:
        entry_by_entry = stored < 0.2 * width
        term_cost = stored * (stored / 2 + 8) if entry_by_entry else dense_term
        add("blocks", count, term_cost, count * (width**3 / 90 + 25 * width**2 + 100_000), not entry_by_entry)
    if 1 < count <= MOST_PAIRED_CLASSES and order**2 <= _MOST_MATRIX_ENTRIES / 2:
        add("pairs", pair_count(count), dense_term, order**3 / 90 + 15 * order**2, True)
    # A plan is not worth having if a later one is about as cheap.
    if found[-1].cost <= CHEAP_COST:
        return found[-1:]
    return [plan for at, plan in enumerate(found) if all(later.cost > 1.5 * plan.cost for later in found[at + 1 :])]
