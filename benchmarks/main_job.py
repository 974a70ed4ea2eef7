"""Times `generate` and `run` as a user meets them, and classifies the five test photographs.

    python -m benchmarks.main_job [--python PYTHON]

With `--python`, the commands are those of another installation, such as one from a wheel.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tests.support.photographs import CLASSES, photograph


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    python = parser.parse_args().python
    with TemporaryDirectory() as folder:

        def timed(label: str, *words: object) -> Any:
            started = time.perf_counter()
            done = subprocess.run(
                [python, "-m", "codesign", *map(str, words), "--json"],
                cwd=folder,
                env=os.environ | {"CODESIGN_CACHE": str(Path(folder, "cache"))},
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                check=True,
            )
            print(f"{label}: {time.perf_counter() - started:.1f} s, measured")
            return json.loads(done.stdout)

        timed("explore", "explore", "--workload", "resnet", "--out", "run")
        timed(
            "generate, with nothing cached but the weights", "generate", "run", "--out", "project"
        )
        for number, (name, right) in enumerate(CLASSES.items()):
            path = photograph(name)
            label = f"run on {path.name}" + ("" if number else ", with the C++ build")
            result = timed(label, "run", "project", "--input", path)
            print(f"  {result['top'][0]['label']}; bit for bit: {result['matches_reference']}")
            if result["top"][0]["index"] != right or not result["matches_reference"]:
                raise SystemExit(f"{path.name} should be of class {right}.")


if __name__ == "__main__":
    main()
