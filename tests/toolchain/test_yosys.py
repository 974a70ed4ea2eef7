import pytest

import codesign
from benchmarks.resources import compare
from codesign.errors import CheckFailed, MissingTool
from codesign.toolchain.yosys import synthesise
from tests.support.programs import PLATFORMS


@pytest.fixture(autouse=True)
def _yosys(need):
    need("yosys")


def test_a_real_design_is_as_predicted_and_meets_its_path(tiny_original, copy_of):
    comparison = compare(PLATFORMS["gemm"])
    assert comparison.faults() == []

    result = codesign.build(copy_of(tiny_original), with_="yosys")
    assert result["resources"] == comparison.found._asdict()
    assert result["predicted_resources"] == comparison.predicted._asdict()
    assert (result["basis"], result["longest_path_ns"]) == (
        "synthesised",
        comparison.longest_path_ns,
    )


TABLE = """
module part(input clk, input write, input [7:0] in, output reg [7:0] out);
    (* ram_style = "distributed" *) reg [7:0] words [0:255];
    reg [7:0] at;
    always @(posedge clk) begin
        if (write) words[at] <= in;
        at <= words[at];
        out <= at;
    end
endmodule
"""
COPIES = """
module accelerator(input clk, input write, input [7:0] in, output [{copies}*8-1:0] out);
    part parts [{copies}-1:0] (clk, write, in, out);
endmodule
"""


def test_a_kept_module_counts_each_time_and_its_ram_is_timed(tmp_path, monkeypatch):
    monkeypatch.setenv("CODESIGN_CACHE", str(tmp_path))
    one, three = (
        synthesise({"rtl/a b;.v": TABLE, "rtl/top.v": COPIES.format(copies=copies)}, "xc7")
        for copies in (1, 3)
    )
    assert len(list(tmp_path.glob("yosys/*.il"))) == 3  # the part, and the two tops
    assert one["resources"]["lut"] == 256 * 8 / 64
    assert three["resources"] == {name: 3 * used for name, used in one["resources"].items()}
    # A flip-flop alone takes 0.3 ns, so this is a path through the RAM.
    assert three["longest_path_ns"] == one["longest_path_ns"] > 1


def test_ultrascale_has_uram_and_no_delays():
    verilog = """
    module accelerator(input clk, input [11:0] to, from, input [71:0] in, output reg [71:0] out,
                       output [23:0] product);
        (* ram_style = "ultra", no_rw_check *) reg [71:0] words [0:4095];
        always @(posedge clk) begin words[to] <= in; out <= words[from]; end
        assign product = to * from;
    endmodule"""
    found = synthesise({"rtl/top.v": verilog}, "xcup")
    assert [found["resources"][name] for name in ("dsp", "bram36", "uram")] == [1, 0, 1]
    assert found["longest_path_ns"] is None


def test_broken_verilog_names_its_file_and_line():
    with pytest.raises(CheckFailed, match=r"rtl/top\.v:2.*syntax error"):
        synthesise({"rtl/top.v": "module accelerator;\nwire;\nendmodule\n"}, "xc7")


def test_without_yosys_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(MissingTool, match="apt install yosys"):
        synthesise({}, "xc7")
