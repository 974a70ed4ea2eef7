"""Users' own micro-kernels."""

from codesign.backends.cpu.isa import chosen_isa
from codesign.backends.cpu.microkernels import register


def register_microkernel(
    name: str, source: str, *, dtype: str, rows: int, columns: int, isa: str | None = None
) -> None:
    """Lets `tune` and `kernel` in this process choose the C function `name`, where `isa` runs.

    `source` defines `void name(int64_t depth, const T *a, const T *b, S *tile)`, which sets
    `tile[rows][columns]` to the product of `a[depth][rows]` and `b[depth][columns]`. T and S are
    `dtype`, except that for int8 they are int16_t and int32_t.
    """
    register(name, source, dtype, rows, columns, chosen_isa(isa).name)
