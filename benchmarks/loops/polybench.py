"""The 26 PolyBench kernels of the ParameTrick paper, and data that they are stable on."""

import ctypes
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parents[1] / "kernels"
NAMES = sorted(path.stem for path in FOLDER.glob("*.c"))
_DEFINE = r"#define (\w+) (\d+)"


@dataclass(frozen=True)
class Kernel:
    name: str
    text: str

    @classmethod
    def load(cls, name: str) -> "Kernel":
        return cls(name, (FOLDER / f"{name}.c").read_text())

    @property
    def function(self) -> str:
        return f"kernel_{self.name.replace('-', '_')}"

    @property
    def sizes(self) -> dict[str, int]:
        return {name: int(value) for name, value in re.findall(_DEFINE, self.text)}

    def resized(self, sizes: Mapping[str, int]) -> "Kernel":
        return replace(
            self, text=re.sub(_DEFINE, lambda m: f"#define {m[1]} {sizes[m[1]]}", self.text)
        )

    def small(self) -> "Kernel":
        """At sizes that differ, that the trick replaces, and that no tile divides."""
        return self.resized(dict(zip(self.sizes, (19, 29, 37, 43, 53), strict=False)))

    def on_integers(self) -> "Kernel | None":
        """The same on integers that wrap round, unless it divides or has a real constant."""
        code = self.text[self.text.index("void ") :]
        is_real = re.search(r" /=? |sqrt|\d\.\d", code)
        return None if is_real else replace(self, text=self.text.replace("double", "unsigned"))

    def saved(self, folder: Path) -> Path:
        path = folder / f"{self.name}.c"
        path.write_text(self.text)
        return path

    def arguments(self) -> list[Any]:
        random, values = np.random.default_rng(1), list[Any]()
        signature = self.text[self.text.index("void ") : self.text.index(") {")]
        for type, extents in re.findall(r"(double|unsigned) \w+((?:\[\w+\])*)", signature):
            shape = [self.sizes[name] for name in re.findall(r"\w+", extents)]
            if type == "unsigned":
                array = random.integers(1, 1000, shape, np.uint32)
                values.append(array if shape else ctypes.c_uint(int(array)))
            else:
                array = self._stable(random.random(shape))
                values.append(array if shape else ctypes.c_double(1 + array))
        return values

    def _stable(self, array: np.ndarray) -> np.ndarray:
        if self.name in ("cholesky", "lu", "trisolv") and array.ndim == 2:
            array[np.diag_indices(len(array))] += len(array)
        if self.name == "durbin":
            return 0.5 / (2 + np.arange(len(array)))
        return array
