"""The strategies on ResNet-18 and pynq-z2, by hypervolume as a share of the proved front's.

python -m benchmarks.strategies [--seeds 5] [--timed-seeds 2] [--space FILE | --default-space]

`exact` runs first, from nothing. `joint` then runs for each seed, reusing the stored figures,
which changes its time but not its front. The timed runs each start from nothing, in a new process.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from codesign.search.pareto import Points, hypervolume_share
from codesign.search.task import OBJECTIVES

BASELINES = ("separate", "flat", "random")
PILOT_TRIALS = 800
RETRIES = 2  # for each baseline


def explore(folder: Path, **options: object) -> tuple[dict[str, Any], float]:
    """The front, and the seconds that the whole command took."""
    words = [sys.executable, "-m", "codesign", "explore", "--workload=resnet", f"--out={folder}"]
    words += [f"--{name}={value}" for name, value in options.items() if value is not None]
    started = time.monotonic()
    printed = subprocess.run([*words, "--json"], capture_output=True, check=True).stdout
    return json.loads(printed), time.monotonic() - started


def points(front: dict[str, Any]) -> Points:
    return np.array([[design[name] for name in OBJECTIVES] for design in front["designs"]])


def at_equal_time(folder: Path, proved: Points, seeds: int, common: dict[str, object]) -> None:
    """Each baseline gets the trials that it can do in the time that `joint` takes."""

    def timed(strategy: str, seed: int, trials: int | None) -> tuple[float, float, int]:
        out = Path(tempfile.mkdtemp(dir=folder))
        front, seconds = explore(out, strategy=strategy, seed=seed, trials=trials, **common)
        return hypervolume_share(points(front), proved), seconds, front["trials"]

    results = {"joint": [timed("joint", seed, None) for seed in range(seeds)]}
    joint_share, allowed_seconds, _ = map(mean, zip(*results["joint"], strict=True))
    for strategy in BASELINES:
        trials, results[strategy] = PILOT_TRIALS, []
        for attempt in range(seeds + RETRIES):
            result = timed(strategy, len(results[strategy]), trials)
            # A run that missed the time only tells the next how many trials to take.
            on_time = 0.95 <= result[1] / allowed_seconds <= 1.15
            if on_time or attempt - len(results[strategy]) == RETRIES:
                results[strategy].append(result)
            if len(results[strategy]) == seeds:
                break
            trials = max(1, round(trials * 1.04 * allowed_seconds / result[1]))
    print(f"at equal time, means of {seeds} seeds:")
    for strategy, runs in results.items():
        share, seconds, trials = map(mean, zip(*runs, strict=True))
        gain = "" if strategy == "joint" else f"; joint gains {joint_share / share - 1:+.1%}"
        print(f"  {strategy:9}{share:.2%} from {trials:,.0f} trials in {seconds:.1f} s{gain}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--timed-seeds", type=int, default=2)
    parser.add_argument("--space", default=Path(__file__).with_name("strategies_space.yaml"))
    parser.add_argument("--default-space", dest="space", action="store_const", const=None)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder for the proof, which then resumes")
    options = parser.parse_args()
    common = {"space": options.space, "jobs": options.jobs}
    with tempfile.TemporaryDirectory() as name:
        proof = options.keep or Path(name, "exact")
        exact, seconds = explore(proof, strategy="exact", **common)
        print(
            f"exact: a front of {len(exact['designs'])} among {exact['proved_among']:,} "
            f"accelerators that fit, from {exact['trials']:,} designs in {seconds:.0f} s "
            f"({exact['resumed']:,} were stored)",
            flush=True,
        )
        fronts = [explore(proof, seed=seed, **common)[0] for seed in range(options.seeds)]
        shares = [hypervolume_share(points(front), points(exact)) for front in fronts]
        slower = [points(front)[0, 0] / points(exact)[0, 0] - 1 for front in fronts]
        print("joint, by seed:", ", ".join(f"{share:.2%}" for share in shares))
        print("  its fastest is slower by:", ", ".join(f"{x:.2%}" for x in slower), flush=True)
        if options.timed_seeds:
            at_equal_time(Path(name), points(exact), options.timed_seeds, common)
    sys.exit(any(x < 0.99 for x in shares) or seconds > 600 or exact["proved_among"] < 10**5)


if __name__ == "__main__":
    main()
