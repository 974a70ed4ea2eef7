"""`codesign explore --workload resnet` as users run it: time, memory, scaling and kills.

python -m benchmarks.explore [defaults] [scaling] [kills]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

CODESIGN = [sys.executable, "-m", "codesign"]
KILLS = 20


class Run(NamedTuple):
    front: dict[str, Any]
    seconds: float
    peak_mb: float  # resident, summed over the processes, so that shared pages count in each

    @property
    def outcome(self) -> list[Any]:
        return [self.front[key] for key in ("designs", "dominated", "recommended")]


def start(folder: Path, *options: str) -> psutil.Popen:
    words = [*CODESIGN, "explore", "--workload", "resnet", "--jobs", "2", "--out", str(folder)]
    return psutil.Popen([*words, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def explore(folder: Path, *options: str) -> Run:
    started, peak_bytes = time.monotonic(), 0
    process = start(folder, *options)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children()]
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"explore failed with status {process.returncode}")
    front = json.loads((folder / "front.json").read_text())
    return Run(front, time.monotonic() - started, peak_bytes / 1e6)


def defaults(folder: Path, usual: Run) -> bool:
    started = time.monotonic()
    subprocess.run([*CODESIGN, "--help"], capture_output=True, check=True)
    help_seconds = time.monotonic() - started
    trials, designs = usual.front["trials"], usual.front["designs"]
    print(
        f"defaults: {trials:,} feasible designs in {usual.seconds:.1f} s and "
        f"{usual.peak_mb:.0f} MB; a front of {len(designs)}, whose fastest is "
        f"{designs[0]['busy']:.1%} busy (estimated); --help in {help_seconds:.2f} s"
    )
    enough = trials >= 1000 and len(designs) >= 15 and designs[0]["busy"] >= 0.8
    return enough and usual.seconds <= 30 and usual.peak_mb <= 1000 and help_seconds < 0.5


def scaling(folder: Path, usual: Run) -> bool:
    few, many = (explore(folder / str(n), "--trials", str(n)) for n in (300, 3000))
    ratio = many.seconds / few.seconds
    print(
        f"scaling: 300 trials in {few.seconds:.1f} s, 3,000 in {many.seconds:.1f} s: {ratio:.1f}×"
    )
    return ratio <= 12


def kills(folder: Path, usual: Run) -> bool:
    """Kills come at random points of the search, and every fourth while it is still catching up."""
    moments, journal, killed = random.Random(0), folder / "killed" / "study.log", 0
    whole_bytes = (folder / "usual" / "study.log").stat().st_size

    def stored_bytes() -> int:
        return journal.stat().st_size if journal.exists() else 0

    for number, share in enumerate(sorted(moments.uniform(0, 0.95) for _ in range(KILLS))):
        process = start(journal.parent, "--jobs", str(2 + number % 2))
        while number % 4 and stored_bytes() < share * whole_bytes and process.poll() is None:
            time.sleep(0.01)
        time.sleep(moments.uniform(0, 0.1 if number % 4 else 2))
        killed += process.poll() is None
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()
    resumed = explore(journal.parent)
    same = resumed.outcome == usual.outcome
    print(
        f"kills: killed {killed} times, on 2 or 3 workers, with {resumed.front['resumed']:,} "
        f"trials stored by the last; the front is {'the same' if same else 'ANOTHER'}"
    )
    return same and killed == KILLS


def main() -> None:
    checks = {check.__name__: check for check in (defaults, scaling, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="|".join(checks), default=list(checks))
    chosen = [checks[name] for name in parser.parse_args().checks]
    with tempfile.TemporaryDirectory() as name:
        usual = explore(Path(name, "usual"))
        passed = [check(Path(name), usual) for check in chosen]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
