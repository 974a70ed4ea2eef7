"""Convolutions and a whole network beside ONNX Runtime. Each side packs its weights beforehand."""

import json
from pathlib import Path
from statistics import geometric_mean, mean, quantiles
from tempfile import TemporaryDirectory

import codesign

TRIALS = 12


def yolo(threads: int) -> bool:
    names = [layer["name"] for layer in codesign.inspect("yolo")["layers"] if layer["macs"]]
    ratios = []
    for name in names:
        options = {"dtype": "float32", "threads": threads, "trials": TRIALS}
        (layer,) = codesign.tune("yolo", layers=name, **options)["layers"]
        if not layer["correct"] or layer["baseline"] != "ONNX Runtime":
            raise SystemExit(f"{name} is wrong, or has another baseline: {layer}")
        ratios.append(layer["baseline_ms"] / layer["best_ms"])
        print(f"{name}: {layer['best_ms']:.1f} ms, {ratios[-1]:.2f}× ONNX Runtime's speed")
    print(f"YOLO's {len(ratios)} convolutions: {geometric_mean(ratios):.3f}× as a geometric mean")
    return geometric_mean(ratios) >= 1


def resnet(threads: int) -> bool:
    """`compare` raises unless every layer equals the integer reference."""
    with TemporaryDirectory() as folder:
        codesign.explore("resnet", trials=10, out=folder)
        rows = codesign.compare(folder, threads=threads)["backends"]
        lines = Path(folder, "tuning.jsonl").read_text().splitlines()
    for row in rows:
        print(f"{row['name']}: {row['latency_ms']:.3g} ms, {row['basis']}; {row['note']}")
    ratio = rows[1]["latency_ms"] / rows[0]["latency_ms"]
    print(f"int8 ResNet-18, bit for bit: {ratio:.2f}× the speed of {rows[1]['name']}")
    trials = [json.loads(line)["trial"] for line in lines]
    spent_s = [trial["spent_s"] for trial in trials]
    print(
        f"{len(trials)} trials, {sum(x['status'] != 'ok' for x in trials)} failed: "
        f"{mean(spent_s):.2f} s each, and 9 in 10 within {quantiles(spent_s, n=10)[-1]:.2f} s"
    )
    return ratio >= 0.8 and mean(spent_s) <= 1
