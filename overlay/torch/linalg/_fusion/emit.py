"""Writes a program as C++ statements on `groups` slabs of lanes `V`.

The statements work on bare registers, which compile four times as fast as lanes do. They call only
what FusedFunctions.h and FusedSteps.h define, and know no instruction set.

The inputs lie at the start of the slab. The outputs and the arguments of steps follow, and an
argument's place is used again once nothing reads it.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .program import UNREAD, Program
from .schedule import CALLS, schedule

EXPRESSIONS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "neg": "-{}",
    "fma": "fused::fmadd({}, {}, {})",
    "abs": "fused::magnitude({})",
    "sqrt": "fused::sqrt({})",
    "copysign": "fused::copy_sign({}, {})",
    "select": "fused::select({}, {}, {})",
    "equal": "fused::equal({}, {})",
    "greater": "fused::greater({}, {})",
    "not": "fused::opposite({})",
    "and": "fused::both({}, {})",
    "or": "fused::either({}, {})",
}
# Operations that take about this many times as long as an addition.
SLOW = {"div": 8, "sqrt": 8, "function": 30}
# From this many entries on, a loop over a table copies them.
FEWEST_IN_LOOP = 20
MASKS = {"equal", "greater", "not", "and", "or"}
# The slabs of the groups in hand have to fit in the nearest cache.
MOST_GROUPS, MOST_SLOTS = 4, 480


class Kernel(NamedTuple):
    body: str
    # The last slot is a spare one.
    slab_size: int
    groups: int
    work: int
    # Where each input starts, which of its entries are read, and where each root ends up.
    starts: list[int]
    read: set[tuple[int, int]]
    slots: dict[int, int]


@dataclass(eq=False)
class _Area:
    """Slots that are in use from one place in the order of terms to another."""

    size: int
    first: float
    last: float
    start: int = 0


_Place = tuple[_Area, int]


def _allocate(areas: Sequence[_Area]) -> int:
    size, taken = 0, defaultdict[int, list[_Area]](list)
    for area in sorted(areas, key=lambda area: area.first):
        earlier = next((x for x in taken[area.size] if x.last < area.first), None)
        if earlier:
            taken[area.size].remove(earlier)
            area.start = earlier.start
        else:
            area.start, size = size, size + area.size
        taken[area.size].append(area)
    return size


def _literal(value: float) -> str:
    if math.isfinite(value):
        return f"V({value.hex()}).reg"
    return f"V({'-' * (value < 0)}Precision<V>::{'kNaN' if math.isnan(value) else 'kInf'}).reg"


class _Emitter:
    def __init__(self, program: Program, sizes: Sequence[int], roots: Sequence[int]) -> None:
        self.terms = program.terms
        self.order = schedule(program, roots)
        self.time = {x: time for time, x in enumerate(self.order)}
        self.areas = [_Area(size, -1, math.inf) for size in sizes]
        # The terms that are read from the slab, and the slots that the others are written to.
        self.homes: dict[int, _Place] = {}
        self.writes = defaultdict[int, list[_Place]](list)
        # For each step, its arguments, and the copies that fill them.
        self.arguments: dict[int, list[_Place]] = {}
        self.copies = defaultdict[int, list[tuple[_Place, int]]](list)
        for x in self.order:
            self._place(x)
        self.outputs = {x: self._output(x) for x in dict.fromkeys(roots)}
        self.slab_size = _allocate(self.areas) + 1
        self.stages = self._stages()
        # The terms that a later stage reads, which are kept for each group.
        self.carried = {
            arg
            for x in self.order
            if self.terms[x].op not in ("step", "result")
            for arg in self.terms[x].args
            if arg not in self.homes and self.terms[arg].args and self.stages[arg] != self.stages[x]
        }
        self.groups = max(1, min(MOST_GROUPS, MOST_SLOTS // (self.slab_size + len(self.carried))))
        if self.groups == 1:
            self.stages, self.carried = dict.fromkeys(self.order, 0), set()

    def _stages(self) -> dict[int, int]:
        """A call is a chain of waits. In a loop over groups of its own, those waits overlap."""
        stages, stage, kind = {}, 0, ""
        for x in self.order:
            op, args, _ = self.terms[x]
            if args and op != "result":
                now = op if op in CALLS else "plain"
                stage, kind = stage + (now != kind or op == "step"), now
            stages[x] = stage
        return stages

    def _new_area(self, size: int, time: int) -> _Area:
        self.areas.append(_Area(size, time, time))
        return self.areas[-1]

    def _place(self, x: int) -> None:
        op, args, detail = self.terms[x]
        for arg in args:
            if arg in self.homes:
                area = self.homes[arg][0]
                area.last = max(area.last, self.time[x])
        if op == "load":
            self.homes[x] = self.areas[detail[0]], detail[1]
        elif op == "result":
            self.homes[x] = self.arguments[args[0]][detail[0]][0], detail[1]
        elif op == "step":
            rest = iter(args)
            self.arguments[x] = [
                self._argument(x, size, list(itertools.islice(rest, size * is_filled)), is_written)
                for size, is_filled, is_written in detail.arguments
            ]

    def _argument(self, step: int, size: int, entries: list[int], is_written: bool) -> _Place:
        read = [(k, x) for k, x in enumerate(entries) if x != UNREAD]
        if not is_written and all(x in self.homes for _, x in read):
            starts = {(self.homes[x][0], self.homes[x][1] - k) for k, x in read}
            if len(starts) == 1:
                return starts.pop()
        area = self._new_area(size, self.time[step])
        for k, x in read:
            if x in self.homes or not self.terms[x].args:
                self.copies[step].append(((area, k), x))
            else:
                self.writes[x].append((area, k))
                area.first = min(area.first, self.time[x])
        return area, 0

    def _output(self, x: int) -> _Place:
        if x not in self.homes:
            self.writes[x].append((self._new_area(1, self.time[x]), 0))
        place = self.homes.get(x) or self.writes[x][-1]
        place[0].last = math.inf
        return place

    def _name(self, x: int) -> str:
        if x in self.homes:
            return f"s[{_slot(self.homes[x])}].reg"
        return f"t{self.time[x]}{'[g]' * (x in self.carried)}"

    def _call(self, x: int) -> list[str]:
        step, copies, lines = self.terms[x].detail, self.copies[x], []
        moved = [(_slot(to), _slot(self.homes[y])) for to, y in copies if y in self.homes]
        if len(moved) >= FEWEST_IN_LOOP:
            table = ", ".join(f"{{{to}, {source}}}" for to, source in moved)
            lines.append(f"static const int c{self.time[x]}[][2] = {{{table}}};")
            lines.append(f"copy_slots(s, c{self.time[x]}, {len(moved)});")
            copies = [(to, y) for to, y in copies if y not in self.homes]
        lines += [f"s[{_slot(to)}].reg = {self._name(y)};" for to, y in copies]
        pointers = ", ".join(f"s + {_slot(place)}" for place in self.arguments[x])
        return [
            *lines,
            f"Steps<V>::{step.name}<{', '.join(map(str, step.constants))}>({pointers});",
        ]

    def _statements(self, x: int) -> list[str]:
        op, args, detail = self.terms[x]
        lines = self._call(x) if op == "step" else []
        if args and op not in ("step", "result"):
            names = list(map(self._name, args))
            call = f"fused::{detail}({', '.join(names)})"
            value = call if op == "function" else EXPRESSIONS[op].format(*names)
            lines.append(f"{'const auto ' * (x not in self.carried)}{self._name(x)} = {value};")
        return lines + [f"s[{_slot(to)}].reg = {self._name(x)};" for to in self.writes.get(x, ())]

    def lines(self) -> list[str]:
        lines = []
        for x in self.order:
            op, _, detail = self.terms[x]
            if op == "number":
                lines.append(f"const auto {self._name(x)} = {_literal(float.fromhex(detail))};")
            elif x in self.carried:
                kind = "decltype(V::Mask::bits)" if op in MASKS else "V::Reg"
                lines.append(f"{kind} t{self.time[x]}[{self.groups}];")
        for _, terms in itertools.groupby(self.order, self.stages.get):
            count = "groups" if self.groups > 1 else "1"
            lines.append(f"for (int g = 0; g < {count}; ++g) {{")
            lines.append(f"V* const s = slabs + g * {self.slab_size};")
            lines += [*itertools.chain.from_iterable(map(self._statements, terms)), "}"]
        return lines


def _slot(place: _Place) -> int:
    return place[0].start + place[1]


def work_of(program: Program, roots: Sequence[int]) -> int:
    """About how many additions take as long as the roots do."""
    terms = (program.terms[x] for x in program.needed_for(roots))
    return sum(
        detail.work if op == "step" else SLOW.get(op, bool(args) and op != "result")
        for op, args, detail in terms
    )


def emit(program: Program, sizes: Sequence[int], roots: Sequence[int]) -> Kernel:
    """The statements that compute the roots, from inputs with these numbers of entries."""
    emitter = _Emitter(program, sizes, roots)
    return Kernel(
        "\n".join(emitter.lines()),
        emitter.slab_size,
        emitter.groups,
        work_of(program, roots),
        [area.start for area in emitter.areas[: len(sizes)]],
        {program.terms[x].detail for x in emitter.order if program.terms[x].op == "load"},
        {x: _slot(place) for x, place in emitter.outputs.items()},
    )
