"""Seeded random loop nests on integers, with the forms that break a careless scheduler."""

import ctypes
from random import Random
from typing import Any

import numpy as np

_LONGEST = 24  # no counter goes above this
_SIDE = 3 * _LONGEST + 8
_HEAD = f"""#include <stdint.h>
#define MIN(a, b) ((a) < (b) ? (a) : (b))
uint32_t nest(int n, uint32_t A[{_SIDE}][{_SIDE}], uint32_t B[{_SIDE}][{_SIDE}], uint32_t *flat) {{
uint32_t total = 1, shared = 2;
"""


def random_nest(seed: int) -> str:
    writer = _Writer(Random(seed))
    loops = "".join(writer.loop([], ["shared"]) for _ in range(writer.random.randint(1, 2)))
    return f"{_HEAD}{loops}return total;\n}}\n"


def arguments(seed: int) -> list[Any]:
    random = np.random.default_rng(seed)
    arrays = (random.integers(0, 2**32, (_SIDE, _SIDE), np.uint32) for _ in range(3))
    return [ctypes.c_int(int(random.choice([0, 3, 17, 20, 22]))), *arrays]


class _Writer:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.statements = 0

    def loop(self, counters: list[str], scalars: list[str]) -> str:
        pick, name = self.random.choice, "ijk"[len(counters)]
        low = pick(["0", "0", "1", "2", *counters[-1:]])
        high = pick(
            ["17", "18", "23", "23", "n", *counters[-1:], *(f"MIN({c} + 5, 22)" for c in counters)]
        )
        step = pick([1, 1, 1, 1, 1, 2, 3])
        head = f"int {name} = {low}; {name} {pick(['<', '<='])} {high}; {name} += {step}"
        if self.random.random() < 0.15:
            head = f"int {name} = {high}; {name} >= {low}; {name} -= {step}"
        return f"for ({head}) {{\n{self.body([*counters, name], scalars)}}}\n"

    def body(self, counters: list[str], scalars: list[str]) -> str:
        chance, text, ending = self.random.random, "", ""
        if chance() < 0.2:
            own = f"t{len(counters)}"
            text = f"uint32_t {own} = {self.element(counters)};\n"
            ending = f"{self.element(counters)} += {own};\n"
            scalars = [*scalars, own, own]
        for _ in range(1 if self.statements > 2 else self.random.choice([1, 1, 2])):
            if len(counters) < 3 and chance() < (0.9, 0.35)[len(counters) - 1]:
                text += self.loop(counters, scalars)
            else:
                text += self.statement(counters, scalars)
        return text + ending

    def statement(self, counters: list[str], scalars: list[str]) -> str:
        self.statements += 1
        pick, chance = self.random.choice, self.random.random
        target = (
            pick([*scalars, "total"])
            if chance() < 0.05 + 0.1 * len(scalars)
            else self.element(counters)
        )
        other = pick(
            [self.element(counters), self.element(counters), pick(scalars), pick(counters)]
        )
        line = f"{target} {pick(['=', '+=', '^='])} 3 * {self.element(counters)} + {other};\n"
        if chance() < 0.2:
            first, last = counters[0], counters[-1]
            test = pick(
                [f"{last} % 2 == 0", f"{first} + {last} < 25", f"{last} != 16", f"{last} > n / 2"]
            )
            return f"if ({test}) {line}" + (
                f"else {self.element(counters)}++;\n" if chance() < 0.4 else ""
            )
        return line

    def element(self, counters: list[str]) -> str:
        pick = self.random.choice
        usual = counters[-2:] if len(counters) > 1 else ["0", *counters]
        row, column = (self.index(pick([each] * 4 + counters), counters) for each in usual)
        return pick(
            [f"A[{row}][{column}]", f"B[{row}][{column}]"] * 2
            + [f"flat[{_SIDE} * ({row}) + {column}]"]
        )

    def index(self, counter: str, counters: list[str]) -> str:
        odd = [f"{_LONGEST} - {counter}", f"2 * {counter}", f"{counter} + {counters[0]}"]
        return f"{self.random.choice([counter] * 20 + odd)} + {self.random.choice([0, 1, 1, 1, 2])}"
