"""Compiled loops that evaluate formulas and sum a mass over the options where they hold.

Every result row holds four sums. With `m_s` the mass under the formula at step `s`, they are:
the steps whose chosen option it covers, sum m_s, sum m_s^2, and sum log(1 + lift * m_s). Where
steps have weights, each step's term is multiplied by its own; otherwise `weight` is empty.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from lfir.logic.packed import ONES, Array

AND, OR, EXISTS_0, EXISTS_1, FORALL_0, FORALL_1 = range(-1, -7, -1)
ZERO = np.uint64(0)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile with Numba, and keep the result on disk if there is anywhere to write it."""
    options = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:
        return njit(**options)(function)


@intrinsic
def _popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@intrinsic
def _add_where(_: Any, total: Any, mass: Any, start: Any, word: Any) -> Any:
    """`total[b] += mass[start + b]` for each set bit `b`, as one 64-lane vector operation."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = ir.VectorType(ir.FloatType(), 64)
        into, source = (
            context.make_array(signature.args[i])(context, builder, args[i]).data for i in (0, 1)
        )
        into = builder.bitcast(into, lanes.as_pointer())
        source = builder.bitcast(builder.gep(source, [args[2]]), lanes.as_pointer())
        mask = builder.bitcast(args[3], ir.VectorType(ir.IntType(1), 64))
        before = builder.load(into, align=4)
        after = builder.fadd(before, builder.load(source, align=4))
        builder.store(builder.select(mask, after, before), into, align=4)

    return types.void(total, mass, types.int64, types.uint64), emit


@njit(inline="always")
def _tally(
    m: Array, hit: Any, weight: Array, w: int, lift: float, lanes: Array, product: float
) -> tuple[float, float]:
    """Fold word `w`'s masses, and the steps that it `hit`, into running sums. Clears the masses.

    Logarithms are slow, so factors gather in `product` until it nears the end of its range.
    Returns that product and the logarithm taken out of it.
    """
    taken = 0.0
    if len(weight):
        _add_where(lanes[128:], weight, 64 * w, hit)
        for b in range(64):
            if m[b] != 0.0:
                lanes[b] += weight[64 * w + b] * m[b]
                lanes[64 + b] += weight[64 * w + b] * m[b] * m[b]
                if lift != 0.0:
                    taken += weight[64 * w + b] * np.log(np.float32(1.0 + lift * m[b]))
                m[b] = 0.0
        return product, taken
    lanes[128] += _popcount(hit)
    if lift != 0.0:
        for half in range(2):
            factor = 1.0
            for b in range(32):
                factor *= 1.0 + lift * np.float64(m[32 * half + b])
            product *= factor
            if not 1e-100 < product < 1e100:
                taken += np.log(product)
                product = 1.0
    for b in range(64):
        lanes[b] += m[b]
        lanes[64 + b] += m[b] * m[b]
        m[b] = 0.0
    return product, taken


@njit(inline="always")
def _finish(out: Array, row: int, lanes: Array, logarithm: float) -> None:
    out[row, 3] = logarithm
    for b in range(64):
        out[row, 0] += lanes[128 + b]
        out[row, 1] += lanes[b]
        out[row, 2] += lanes[64 + b]
        lanes[b] = lanes[64 + b] = lanes[128 + b] = 0.0


@compiled
def sum_truths(truths: Array, mass: Array, chosen: Array, weight: Array, lift: float) -> Array:
    """Sums (2C, 4) for stored truths (C, W, slots): each truth, then its negation.

    `mass` is flat (W, slots, 64) and `chosen` is (W, slots).
    """
    count, words, slots = truths.shape
    out = np.zeros((2 * count, 4))
    m = np.zeros(64, np.float32)
    lanes = np.zeros(192, np.float32)
    for row in range(2 * count):
        flip = ONES if row & 1 else ZERO
        product = 1.0
        logarithm = 0.0
        for w in range(words):
            hit = ZERO
            for slot in range(slots):
                word = truths[row >> 1, w, slot] ^ flip
                hit |= word & chosen[w, slot]
                _add_where(m, mass, (w * slots + slot) * 64, word)
            product, taken = _tally(m, hit, weight, w, lift, lanes, product)
            logarithm += taken
        _finish(out, row, lanes, logarithm + np.log(product))
    return out


@compiled
def sum_cells(
    truths: Array,
    signs: int,
    word: Array,
    within: Array,
    chosen: Array,
    mass: Array,
    weight: Array,
    lift: float,
) -> Array:
    """Sums (signs * C, 4) for truths (C, cells), each followed by its negation if `signs` is 2.

    `word` (cells,) rises, and says which steps a cell is about. Only the bits of `within` (cells,)
    count. `chosen` is (cells,) and `mass` is flat (cells, 64).
    """
    out = np.zeros((signs * len(truths), 4))
    m = np.zeros(64, np.float32)
    lanes = np.zeros(192, np.float32)
    active = np.flatnonzero(within)
    for row in range(len(out)):
        truth = truths[row // signs]
        flip = ONES if row % signs else ZERO
        product = 1.0
        logarithm = 0.0
        hit = ZERO
        for index, cell in enumerate(active):
            bits = (truth[cell] ^ flip) & within[cell]
            hit |= bits & chosen[cell]
            _add_where(m, mass, 64 * cell, bits)
            if index + 1 == len(active) or word[active[index + 1]] != word[cell]:
                product, taken = _tally(m, hit, weight, word[cell], lift, lanes, product)
                logarithm += taken
                hit = ZERO
        _finish(out, row, lanes, logarithm + np.log(product))
    return out


@compiled
def sum_steps(truths: Array, values: Array) -> Array:
    """For truths (C, W) without objects, (C, V) the sums of values (V, S) where each holds."""
    out = np.zeros((len(truths), len(values)))
    lanes = np.zeros(64, np.float32)
    for row in range(len(truths)):
        for v in range(len(values)):
            series = values[v]
            for w in range(truths.shape[1]):
                _add_where(lanes, series, 64 * w, truths[row, w])
            for b in range(64):
                out[row, v] += lanes[b]
                lanes[b] = 0.0
    return out


@compiled
def _combine(memory: Array, stack: Array, top: int, into: int, flip: Any, n: int, w: int) -> None:
    """`and` of the two top entries; with `flip`, their `or` by De Morgan."""
    a = stack[top - 1]
    b = stack[top]
    rows = n if a[1] or b[1] else 1
    columns = n if a[2] or b[2] else 1
    flip_a = np.uint64(a[3]) ^ flip
    flip_b = np.uint64(b[3]) ^ flip
    for x in range(rows):
        for y in range(columns):
            i = np.uint64((a[0] + x * a[1] + y * a[2]) * w)
            j = np.uint64((b[0] + x * b[1] + y * b[2]) * w)
            k = np.uint64((into + x * columns + y) * w)
            for word in range(np.uint64(w)):
                memory[k + word] = (memory[i + word] ^ flip_a) & (memory[j + word] ^ flip_b)
    a[0] = into
    a[1] = columns * (rows > 1)
    a[2] = columns > 1
    a[3] = np.int64(flip)


@compiled
def _reduce(memory: Array, entry: Array, var: int, into: int, flip: Any, n: int, w: int) -> None:
    """`exists` over a slot; with `flip`, `forall`. The first N rows say which objects exist."""
    along = entry[1 + var]
    across = entry[2 - var]
    inner = np.uint64(entry[3]) ^ flip
    for kept in range(n if across else 1):
        k = np.uint64((into + kept) * w)
        for word in range(np.uint64(w)):
            memory[k + word] = ZERO
        for bound in range(n):
            i = np.uint64((entry[0] + kept * across + bound * along) * w)
            j = np.uint64(bound * w)
            for word in range(np.uint64(w)):
                memory[k + word] |= (memory[i + word] ^ inner) & memory[j + word]
    entry[0] = into
    entry[1 + var] = 0
    entry[2 - var] = across != 0
    entry[3] = np.int64(flip)


@compiled
def sum_programs(
    code: Array,
    bounds: Array,
    operands: Array,
    memory: Array,
    scratch: int,
    buffer: int,
    n: int,
    places: Array,
    legal: Array,
    chosen: Array,
    mass: Array,
    weight: Array,
    lift: float,
) -> Array:
    """Run postfix programs and return their sums (programs, 4).

    Args:
        code: Operators, and indices into `operands`.
        bounds: Where each program starts, and the last one ends.
        operands: Per literal: first row, row stride of slot 0 and of slot 1, and -1 if negated.
        memory: Flat rows of W words: present objects, predicates, then scratch space.
        scratch: The first scratch row. Each stack level owns two buffers.
        buffer: The rows in a buffer: N * N, or N if no formula uses both slots.
        n: Objects.
        places: (slots, 2) the objects of each grounding of the action.
        legal: (W, slots).
        chosen: (W, slots).
        mass: Flat (W, slots, 64).
        weight: Flat (W, 64), or empty.
        lift: See the module's docstring.
    """
    words, slots = legal.shape
    out = np.zeros((len(bounds) - 1, 4))
    stack = np.zeros((len(code) + 1, 4), np.int64)
    rows = np.zeros(slots, np.uint64)
    m = np.zeros(64, np.float32)
    lanes = np.zeros(192, np.float32)
    for program in range(len(bounds) - 1):
        top = -1
        for op in code[bounds[program] : bounds[program + 1]]:
            if op >= 0:
                top += 1
                for field in range(4):
                    stack[top, field] = operands[op, field]
                continue
            level = top - 1 if op >= OR else top
            into = scratch + 2 * level * buffer
            if stack[level, 0] == into:
                into += buffer
            flip = ONES if op == OR or op <= FORALL_0 else ZERO
            if op >= OR:
                _combine(memory, stack, top, into, flip, n, words)
            else:
                _reduce(memory, stack[top], (EXISTS_0 - op) & 1, into, flip, n, words)
            top = level
        for slot in range(slots):
            row = stack[0, 0] + places[slot, 0] * stack[0, 1] + places[slot, 1] * stack[0, 2]
            rows[slot] = row * words
        negated = np.uint64(stack[0, 3])
        product = 1.0
        logarithm = 0.0
        for w in range(words):
            hit = ZERO
            for slot in range(slots):
                word = (memory[rows[slot] + np.uint64(w)] ^ negated) & legal[w, slot]
                hit |= word & chosen[w, slot]
                _add_where(m, mass, (w * slots + slot) * 64, word)
            product, taken = _tally(m, hit, weight, w, lift, lanes, product)
            logarithm += taken
        _finish(out, program, lanes, logarithm + np.log(product))
    return out
