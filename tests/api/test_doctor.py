import subprocess
import sys

import codesign


def install(folder, name, says=""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{says}\n")
    (folder / name).chmod(0o755)


def tools():
    return {tool["name"]: tool for tool in codesign.doctor()["tools"]}


def test_it_finds_tools_and_their_versions_and_says_how_to_get_the_rest(tmp_path, monkeypatch):
    folder = tmp_path / "Vitis_HLS/2023.2/bin"
    install(folder, "yosys", "echo 'Yosys 0.23 (git sha1 7ce5011c24b)'")
    install(folder, "ssh", "exit 255")
    install(folder, "vitis_hls")
    monkeypatch.setenv("PATH", str(folder))
    found = tools()
    assert (found["Yosys"]["version"], found["Yosys"]["install"]) == ("0.23", None)
    assert found["Yosys"]["path"] == str(folder / "yosys")
    assert found["Vitis HLS"]["version"] == "2023.2"
    assert (found["ssh"]["found"], found["ssh"]["version"]) == (True, None)
    assert not found["Verilator"]["found"]
    assert "apt install verilator" in found["Verilator"]["install"]


def test_it_points_to_the_newest_vivado_that_is_installed_but_not_set_up(tmp_path, monkeypatch):
    for release in ("Vivado/2024.1", "2099.1/Vivado"):
        install(tmp_path / "Xilinx" / release / "bin", "vivado")
        install(tmp_path / "Xilinx" / release, "settings64.sh")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert f"source {tmp_path}/Xilinx/2099.1/Vivado/settings64.sh" in tools()["Vivado"]["install"]


def test_missing_tools_are_no_failure_of_the_command(monkeypatch):
    monkeypatch.setenv("PATH", "")
    command = [sys.executable, "-m", "codesign", "doctor"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ["Yosys", "build", "--with", "yosys", "missing"] in [
        line.split()[:5] for line in done.stdout.splitlines()
    ]
