import re
import shlex
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import codesign
from tests.support.fronts import add_results, design_of, rename_workload, stretch

HOSTILE = "</script><!--<img src=x onerror=document.title='run'><b>&amp; $(x) \"%{y}\""


@pytest.fixture(scope="module")
def browser(need):
    program = need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    """Opens a file offline. The test fails if the page asks for anything or reports an error."""
    page = browser.new_page(viewport={"width": 1320, "height": 900}, offline=True)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))

    def open_file(path):
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert len(set(requests)) == 1
    assert complaints == []


def cells(page, table):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"#{table} tbody tr").evaluate_all(script)


def number(text):
    return float(text.replace(",", "").replace("–", "0"))


def point_at(page, marker):
    marker.scroll_into_view_if_needed()
    box = marker.bounding_box()
    centre = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(*centre)
    expect(page.locator(".hovertext")).to_be_visible()
    return centre


def assert_shows(page, front, design):
    expect(page.locator("#design-id")).to_have_text(design["id"])
    expect(page.locator("#designs [aria-selected=true] code")).to_have_text(design["id"])
    assert f"{design['cycles']:,} cycles" in page.text_content("#headlines")
    assert f"--design {design['id']} " in page.text_content("#command")
    assert f"{design['bound_cycles']:,} cycles" in page.text_content("#cycle-bound")

    accelerator = design["accelerator"]
    assert "{m} × {n} × {k}".format_map(accelerator) in page.text_content("#diagram")
    drawn = "arrows => arrows.filter(arrow => arrow.style.display != 'none').length"
    assert page.locator(".weight-port").evaluate_all(drawn) == accelerator["weight_ports"]

    assert page.locator("#keep").is_visible() == bool(accelerator["keep_depth"])

    for column, (name, _, *amounts, _) in enumerate(cells(page, "resources"), start=1):
        sources = design["resources"], front["budget"], front["board_spec"]
        expected = [source[name.lower()] for source in sources]
        assert list(map(number, amounts)) == pytest.approx(expected, abs=0.05)
        parts = [number(row[column]) for row in cells(page, "resource-parts")]
        assert sum(parts) == pytest.approx(expected[0])
    for table, total in (("dram", design["dram_bytes"] / 1e6), ("energy", design["energy_mj"])):
        assert number(cells(page, f"{table}-parts")[-1][2]) == pytest.approx(total, rel=0.01)

    layers = cells(page, "layers")
    assert [(row[0], row[4]) for row in layers] == [
        (layer["name"], layer["limit"]) for layer in design["layers"]
    ]
    for row, layer in zip(layers, design["layers"], strict=True):
        assert number(row[6]) == pytest.approx(layer["cycles"] / layer["bound_cycles"], abs=0.005)
        assert bool(row[8]) == bool(layer["fused"])
    assert sum(number(row[2]) for row in layers) == pytest.approx(design["latency_ms"], rel=0.02)
    multiplying = sum(layer["macs"] > 0 for layer in design["layers"])
    expect(page.locator("#roofline .scatterlayer .point")).to_have_count(multiplying)


def test_it_opens_on_the_recommended_design_and_a_click_shows_another(explored, front, opened):
    page = opened(explored / "report.html")
    assert_shows(page, front, design_of(front, "recommended"))
    expect(page.locator("#evidence")).to_be_hidden()
    expect(page.locator("#workloads")).to_be_hidden()
    expect(page.locator("#convergence .point")).to_have_count(len(front["convergence"]))
    labels = " ".join(page.locator("#front .annotation-text").all_text_contents())
    assert sorted(re.findall(r"\w+", labels)) == ["fastest", "recommended", "smallest"]

    markers = page.locator("#front .xy .scatterlayer .trace").nth(1).locator(".point")
    expect(markers).to_have_count(len(front["designs"]))
    assert front["designs"][-1]["id"] != front["recommended"]
    page.mouse.click(*point_at(page, markers.last))
    assert_shows(page, front, front["designs"][-1])
    page.keyboard.press("ArrowLeft")
    assert_shows(page, front, front["designs"][-2])


def test_rows_keys_and_the_address_choose_a_design_of_a_long_front(front, exported, opened):
    stretch(front, 200)
    ids = [design["id"] for design in front["designs"]]
    page = opened(exported(front, "html"))
    page.locator("#designs tbody tr").nth(120).click()
    expect(page.locator("#design-id")).to_have_text(ids[120])
    for key, place in (("ArrowDown", 121), ("Home", 0), ("ArrowUp", 0), ("End", 199)):
        page.keyboard.press(key)
        expect(page.locator("#design-id")).to_have_text(ids[place])
        expect(page.locator("#designs [aria-selected=true]")).to_be_in_viewport()
    page.reload()
    expect(page.locator("#design-id")).to_have_text(ids[199])


def test_no_layer_is_drawn_above_the_roof(explored, front, opened):
    page = opened(explored / "report.html")
    for place in (0, len(front["designs"]) - 1):
        page.locator("#designs tbody tr").nth(place).click()
        design = front["designs"][place]
        roof, *groups = page.evaluate("document.getElementById('roofline').data")
        peak, slope = roof["y"][-1], roof["y"][0] / roof["x"][0]
        assert peak == pytest.approx(design["macs_per_cycle"] * design["clock_mhz"] / 1e3)
        drawn = sorted(
            pair for group in groups for pair in zip(group["x"], group["y"], strict=True)
        )
        assert all(rate <= 1.001 * min(peak, slope * intensity) for intensity, rate in drawn)
        fastest = max(layer["macs"] / layer["cycles"] for layer in design["layers"])
        top = max(rate for _, rate in drawn)
        assert top == pytest.approx(fastest * design["clock_mhz"] / 1e3, rel=1e-3)


def test_results_stand_beside_estimates_with_their_basis_and_error(front, exported, opened):
    design = design_of(front, "recommended")
    add_results(design, "resnet18")
    close = {"backend": "rtl", "basis": "simulated", "cycles": design["cycles"] + 1}
    design["results"] += 2 * [close | {"workload": "resnet18"}]
    page = opened(exported(front, "html"))
    rows = cells(page, "evidence")
    cycles, lut = f"{design['cycles']:,}", design["resources"]["lut"]
    assert [row[1:] for row in rows if row[0] == "Cycles"] == [
        [cycles, f"{round(design['cycles'] * 1.25):,}", "simulated", "rtl", "−20.0%"],
        [cycles, f"{design['cycles'] + 1:,}", "simulated", "rtl", "<0.1%"],
    ]
    assert ["LUT", f"{lut:,}", f"{round(lut * 0.8):,}", "synthesised", "yosys", "+25.0%"] in rows
    assert [row[-1] for row in rows if "measured" in row] == ["−50.0%"]
    expect(page.locator("#front .legend")).to_contain_text("measured latency")


def test_each_of_several_workloads_shows_what_it_gives_up(front, exported, opened):
    front["workloads"].append(HOSTILE)
    design_of(front, "recommended")["by_workload"] = {
        "resnet18": {"latency_ms": 30, "energy_mj": 5, "own_latency_ms": 24},
        HOSTILE: {"latency_ms": 2, "energy_mj": 1},
    }
    assert cells(opened(exported(front, "html")), "workloads") == [
        ["resnet18", "5.00", "30.0", "24.0", "25.0%"],
        [HOSTILE, "1.00", "2.00", "–", "–"],
    ]


def test_names_stay_text(front, exported, opened):
    rename_workload(front, HOSTILE)
    design = design_of(front, "recommended")
    for layer in design["layers"]:
        layer["name"] = HOSTILE
    page = opened(exported(front, "html"))
    assert_shows(page, front, design)
    point_at(page, page.locator("#roofline .scatterlayer .point").first)
    expect(page.locator("#roofline .hovertext")).to_contain_text(HOSTILE)
    assert page.text_content("h1").startswith(HOSTILE)
    assert page.title().startswith(HOSTILE)
    assert page.locator("img").count() == 0
    assert re.fullmatch(r"build/[\w.-]+", shlex.split(page.text_content("#command"))[-1])


def test_the_command_names_the_run_where_it_now_is(explored, front, opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    moved = Path(shutil.copytree(explored, "-it's $HOME; `a`"))
    codesign.report(moved, out="page.html")
    words = shlex.split(opened(tmp_path / "page.html").text_content("#command"))
    assert words[:5] == ["codesign", "generate", f"./{moved}", "--design", front["recommended"]]
