import json

import pytest

import codesign


@pytest.fixture(scope="session")
def explored(tmp_path_factory):
    """A real, small run."""
    run = tmp_path_factory.mktemp("reporting") / "my run"
    space = run.with_name("space.yaml")
    space.write_text("{m: [2, 3, 5], n: [4, 8, 16], k: 8, keep_depth: [0, 8192]}")
    codesign.explore("resnet", layers="0:8", space=space, trials=20, jobs=1, out=run)
    return run


@pytest.fixture
def front(explored):
    """That run's front, for a test to change as it likes."""
    return json.loads((explored / "front.json").read_text())


@pytest.fixture
def exported(tmp_path):
    """`exported(front, "csv")` saves the front as a run, and gives the path of its report."""

    def export(front, extension):
        (tmp_path / "front.json").write_text(json.dumps(front))
        codesign.report(tmp_path, out=tmp_path / f"out.{extension}")
        return tmp_path / f"out.{extension}"

    return export
