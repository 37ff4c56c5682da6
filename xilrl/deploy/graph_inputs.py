"""The derived observations as tensor operations, with the arithmetic of `derive` in `c/xilrl_block.c`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from xilrl.deploy.precision import Rule32, round_rules
from xilrl.deploy.tensors import Graph, Tensor
from xilrl.policies import inputs
from xilrl.protocol.signature import Signature


class Pairs(NamedTuple):
    """Values, and what rounding took from them if that is kept."""

    values: Tensor
    remainders: Tensor | None = None

    @property
    def rows(self) -> list[Tensor]:
        return [row for row in self if row is not None]


class Memory(NamedTuple):
    started: Tensor
    """Whether there was a step before, so that `observed` counts."""
    observed: Pairs
    actions: Tensor


def observe(graph: Graph, signature: Signature, measured: Tensor, memory: Memory) -> Pairs:
    """All observations, in the signature's order."""
    places = inputs.plan_inputs(signature).measured[:, 0].tolist()
    column = {index: number for number, index in enumerate(places)}
    known, waiting = _exactly(graph, measured, like=memory.observed), round_rules(signature)
    while waiting:
        # All signals of one kind whose operands are known share their nodes. The first one's always are.
        ready = (rule for rule in waiting if all(index in column for index in _operands(rule)))
        batch = [rule for rule in ready if rule.operation == waiting[0].operation]
        sides = zip(*map(_operands, batch), strict=True)
        operands = [_gather(graph, known, [column[index] for index in side]) for side in sides]
        derived = _derive(graph, batch, operands, memory)
        column |= {rule.target: known.values.width + number for number, rule in enumerate(batch)}
        known = Pairs(*map(graph.concat, known.rows, derived.rows))
        waiting = [rule for rule in waiting if rule.target not in column]
    return _gather(graph, known, [column[index] for index in range(len(signature.observations))])


def excess(graph: Graph, pairs: Pairs, levels: Tensor | ArrayLike) -> Tensor:
    difference = graph.apply("sub", pairs.values, levels)
    return difference if pairs.remainders is None else graph.apply("add", difference, pairs.remainders)


def _operands(rule: Rule32) -> list[int]:
    """The observations of this step that it needs."""
    return {inputs.LAST_ACTION: [], inputs.DIFFERENCE: [rule.left, rule.right]}.get(rule.operation, [rule.left])


def _derive(graph: Graph, batch: list[Rule32], operands: list[Pairs], memory: Memory) -> Pairs:
    targets, (operation, *_), lefts, _, gains, constants, remainders, *_ = zip(*batch, strict=True)
    if operation == inputs.LAST_ACTION:
        return _exactly(graph, graph.gather(memory.actions, lefts), like=memory.observed)
    left = operands[0]
    if operation == inputs.DIFFERENCE:
        return _subtract(graph, left, operands[1])
    if operation == inputs.POSITIVE:
        return _where(graph, graph.apply("less", left.values, 0), (0, 0), left)
    if operation == inputs.AFFINE:
        signed = Pairs(*(graph.apply("mul", row, gains) for row in left.rows))
        return _subtract(graph, signed, Pairs(*map(graph.row, np.negative([constants, remainders]))))
    if operation == inputs.INTEGRAL:
        before = _where(graph, memory.started, _gather(graph, memory.observed, targets), (0, 0))
        loss = graph.apply("mul", _admitted(graph, batch, left.values, memory.actions), np.negative(gains))
        return _within(graph, _subtract(graph, before, Pairs(loss)), np.array([constants, remainders]))
    remembered = _gather(graph, memory.observed, targets if operation == inputs.LOW_PASS else lefts)
    before = _where(graph, memory.started, remembered, left)
    if operation == inputs.LOW_PASS:
        lead = graph.apply("sub", excess(graph, before, left.values), left.rows[1])
        return _subtract(graph, before, Pairs(graph.apply("mul", lead, gains)))
    return before if operation == inputs.PREVIOUS else _subtract(graph, left, before)


def _admitted(graph: Graph, batch: list[Rule32], values: Tensor, actions: Tensor) -> Tensor:
    """What anti-windup leaves of the integrals' inputs."""
    free = [rule.right < 0 for rule in batch]
    if all(free):
        return values
    last = graph.gather(actions, [max(rule.right, 0) for rule in batch])
    low, high = np.array([(rule.low, rule.high) if rule.right >= 0 else (0, 1) for rule in batch], np.float32).T
    rising = graph.apply("less", 0, values)
    room = graph.apply("where", rising, graph.apply("sub", high, last), graph.apply("sub", last, low))
    share = graph.clamp(graph.apply("mul", room, 1 / (inputs.WINDUP_BAND * (high - low))), free, 1)
    return graph.apply("mul", values, share)


def _within(graph: Graph, pairs: Pairs, limit: ArrayLike) -> Pairs:
    """`limit` has a row of values and one of remainders."""
    high, low = np.asarray(limit), np.negative(limit)
    pairs = _where(graph, graph.apply("less", high[1], excess(graph, pairs, high[0])), tuple(high), pairs)
    return _where(graph, graph.apply("less", excess(graph, pairs, low[0]), low[1]), tuple(low), pairs)


def _subtract(graph: Graph, a: Pairs, b: Pairs) -> Pairs:
    """Knuth's two-sum, for a difference. It keeps remainders if `a` has them."""
    rounded = graph.apply("sub", a.values, b.values)
    if a.remainders is None:
        return Pairs(rounded)
    of_b = graph.apply("sub", a.values, rounded)
    of_a = graph.apply("add", rounded, of_b)
    lost = graph.apply("add", graph.apply("sub", a.values, of_a), graph.apply("sub", of_b, b.values))
    carried = a.remainders if b.remainders is None else graph.apply("sub", a.remainders, b.remainders)
    lost = graph.apply("add", lost, carried)
    values = graph.apply("add", rounded, lost)
    return Pairs(values, graph.apply("sub", lost, graph.apply("sub", values, rounded)))


def _exactly(graph: Graph, values: Tensor, like: Pairs) -> Pairs:
    return Pairs(values, None if like.remainders is None else graph.row(np.zeros(values.width)))


def _gather(graph: Graph, pairs: Pairs, columns: Sequence[int]) -> Pairs:
    return Pairs(*(graph.gather(row, columns) for row in pairs.rows))


def _where(graph: Graph, condition: Tensor, *sides: Pairs | tuple[ArrayLike, ...]) -> Pairs:
    rows = (side.rows if isinstance(side, Pairs) else side for side in sides)
    return Pairs(*(graph.apply("where", condition, *choices) for choices in zip(*rows, strict=False)))
