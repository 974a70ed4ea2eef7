"""Linear and mixed-integer programs, on HiGHS."""

from collections.abc import Sequence
from typing import Any

import highspy
import numpy as np
from numpy.typing import ArrayLike, NDArray

from codesign.errors import CodesignError

Vector = NDArray[np.float64]
Row = tuple[Vector, float, float]  # coefficients, and the least and most that their sum may be

_OPTIONS = {
    "output_flag": False,
    "presolve": "off",  # which takes far longer than the solve, with so many like columns
    "mip_rel_gap": 0.005,
    "mip_max_nodes": 1000,  # not a time limit, under which the answer would depend on the machine
}


def minimise(
    costs: Vector, rows: Sequence[Row], lows: ArrayLike, highs: ArrayLike, integers: int = 0
) -> Vector:
    """The variables, of which the first `integers` are whole, that cost least."""
    solver: Any = highspy.Highs()  # type: ignore[no-untyped-call]
    for option, value in _OPTIONS.items():
        solver.setOptionValue(option, value)
    count = len(costs)
    solver.addVars(count, np.asarray(lows, float), np.asarray(highs, float))
    solver.changeColsCost(count, np.arange(count), costs)
    if integers:
        solver.changeColsIntegrality(integers, np.arange(integers), np.ones(integers, np.uint8))
    for coefficients, low, high in rows:
        used = np.flatnonzero(coefficients)
        solver.addRow(low, high, len(used), used, coefficients[used])
    solver.run()
    if solver.getInfo().primal_solution_status != highspy.SolutionStatus.kSolutionStatusFeasible:
        status = solver.modelStatusToString(solver.getModelStatus())
        raise CodesignError(f"HiGHS found no tiling ({status}); use --method exact.")
    return np.array(solver.getSolution().col_value)
