"""`run --on rtl` says where the cycles went, and `--trace` says when."""

import json
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

import codesign
from codesign.errors import BadInput


@pytest.fixture
def source(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((9, 7, 3), np.int8))
    return tmp_path / "x.npy"


def test_the_timeline_accounts_for_every_cycle(tiny_original, source, tmp_path):
    result = codesign.run(tiny_original, input=source, on="rtl", trace=tmp_path / "trace.json")
    assert result["matches_reference"]
    assert sum(result["stalls"].values()) == result["cycles"]

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in events:
        tracks[names[event["tid"]] if event["ph"] == "X" else event["name"]].append(event)

    assert [span["name"] for span in tracks["layers"]] == ["layer0", "layer1", "layer2"]
    for cause, cycles in result["stalls"].items():
        assert sum(span["args"][cause] for span in tracks["layers"]) == cycles
    for spans in map(tracks.get, names.values()):
        assert all(a["ts"] + a["dur"] < b["ts"] for a, b in pairwise(spans))
        assert 0 < spans[-1]["ts"] + spans[-1]["dur"] <= 1e3 * result["fabric_ms"]
    assert sum(span["args"]["cycles"] for span in tracks["compute"]) >= result["stalls"]["array"]
    for point in tracks["% of cycles:"]:
        assert sum(point["args"].values()) == pytest.approx(100, abs=0.1)
    assert max(point["args"]["read"] for point in tracks["DRAM GB/s:"]) > 0


def test_the_command_prints_the_counters(tiny_original, source):
    command = ["codesign", "run", tiny_original, "--input", source, "--on", "rtl"]
    done = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = [line.split(maxsplit=2) for line in done.stdout.split("cycles:\n")[1].splitlines()]
    assert rows[0][2] == "multiplying"
    assert f"({sum(int(row[0].replace(',', '')) for row in rows):,} cycles" in done.stdout


@pytest.mark.parametrize(
    ("on", "name", "message"),
    [("csim", "trace.json", "needs --on rtl"), ("rtl", "x.npy", "ends in .json")],
)
def test_a_trace_that_makes_no_sense_is_refused(tiny_original, source, on, name, message):
    with pytest.raises(BadInput, match=message):
        codesign.run(tiny_original, input=source, on=on, trace=source.with_name(name))
