"""Interrupts, kills, full disks and second writers lose nothing."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from random import Random

import optuna
import pytest

import codesign
from tests.support.searches import WORKLOAD, command, explore, objectives, outcome, saved


@contextmanager
def searching(folder):
    """A search on two workers, which is some way in and far from its end."""
    words = command(folder, "--trials", "100000", "--jobs", "2", "--strategy", "flat", "--json")
    journal = folder / "run/study.log"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell starts a background job, such as these tests may be, with Ctrl-C ignored.
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(words, cwd=folder, start_new_session=True, **heeding, **pipes) as process:
        try:
            while not journal.exists() or journal.read_bytes().count(b"\n") < 20:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            yield process
        finally:
            process.kill()


def test_ctrl_c_writes_the_front_so_far(tmp_path):
    with searching(tmp_path) as process:
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does, to the workers too
        printed, said = process.communicate(timeout=120)
    assert process.returncode == 130
    assert "carries on" in said and "Traceback" not in said
    front = json.loads((tmp_path / "run/front.json").read_text())
    assert json.loads(printed) == front
    assert front["interrupted"] and front["designs"]


def test_a_second_writer_is_refused_until_the_first_is_killed(undisturbed, tmp_path):
    with searching(tmp_path) as process:
        with pytest.raises(codesign.BadInput, match="Another search is writing"):
            explore(tmp_path)
        process.kill()
        process.communicate(timeout=120)  # which ends only once its workers have gone too
    assert outcome(explore(tmp_path)) == outcome(undisturbed)


def test_an_interrupted_search_resumes_and_never_replaces_a_better_front(undisturbed, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    def written():
        return json.loads((tmp_path / "run/front.json").read_text())

    with pytest.raises(KeyboardInterrupt):
        explore(tmp_path, progress=interrupt)
    so_far = written()["trials"]
    front = explore(tmp_path)
    assert outcome(front) == outcome(undisturbed)
    assert 0 < so_far <= front["resumed"] < front["trials"]
    with pytest.raises(KeyboardInterrupt):
        explore(tmp_path, progress=interrupt)
    assert written() == front


def test_a_journal_cut_at_any_byte_resumes_to_the_same_front(undisturbed, tmp_path):
    run = Path(shutil.copytree(undisturbed["run"], tmp_path / "run"))
    size = (run / "study.log").stat().st_size
    for cut in (0, 30, size - 1, *Random(0).sample(range(size), 2)):
        os.truncate(run / "study.log", cut)
        (run / ".front.json.123").write_text("half a dra")
        assert outcome(explore(tmp_path)) == outcome(undisturbed)
        assert not (run / ".front.json.123").exists()


@pytest.mark.parametrize(("room_bytes", "file"), [(30_000, "study.log"), (10**6, "report.html")])
def test_a_full_disk_is_explained_and_the_search_resumes(undisturbed, tmp_path, room_bytes, file):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, limits[1]))
    try:
        with pytest.raises(codesign.BadInput, match=f"Cannot write .*{file}"):
            explore(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    front = explore(tmp_path)
    assert outcome(front) == outcome(undisturbed)
    assert front["resumed"] > 0


def test_a_folder_refuses_another_workload_board_or_clock(undisturbed, tmp_path):
    run = Path(shutil.copytree(undisturbed["run"], tmp_path / "run"))
    before = {path.name: path.read_bytes() for path in run.iterdir()}
    edited_board = saved(tmp_path / "pynq-z2.yaml", {"like": "pynq-z2", "dsp": 200})
    for options, held in (
        ({"workload": WORKLOAD | {"name": "other"}}, "small, not other"),
        ({"workload": WORKLOAD | {"layers": WORKLOAD["layers"][:1]}}, "other layers or sizes"),
        ({"board": "kv260"}, "pynq-z2, not kv260"),
        ({"board": edited_board}, "another pynq-z2"),
        ({"clock": 125}, "100.0 MHz"),
    ):
        with pytest.raises(codesign.BadInput, match=f"{held}; choose another --out"):
            explore(tmp_path, **options)
    assert {path.name: path.read_bytes() for path in run.iterdir()} == before


def test_a_folder_that_is_not_ours_is_left_alone(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/thesis.tex").touch()
    with pytest.raises(codesign.BadInput, match="not a codesign run"):
        explore(tmp_path)
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["thesis.tex"]


def test_figures_from_another_cost_model_are_not_reused(undisturbed, tmp_path, monkeypatch):
    shutil.copytree(undisturbed["run"], tmp_path / "run")
    monkeypatch.setattr("codesign.search.task.model_digest", lambda: "a later release")
    assert explore(tmp_path, trials=5)["resumed"] == 0


def test_a_database_holds_the_study_for_another_folder(tmp_path):
    url = f"sqlite:///{tmp_path / 'study.db'}"
    first, second = (explore(tmp_path, run=run, storage=url, trials=6) for run in "ab")
    assert outcome(second) == outcome(first)
    assert (first["resumed"], second["resumed"]) == (0, 6)
    study = optuna.load_study(study_name=None, storage=url)
    assert sorted(tuple(trial.values) for trial in study.best_trials) == objectives(first)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("study", "give a URL"),
        ("sqlite:///{}/no/such/folder.db", "storage failed"),
        ("nonsense://", "storage failed"),
    ],
)
def test_a_storage_that_cannot_be_opened_is_explained(tmp_path, url, message):
    with pytest.raises(codesign.BadInput, match=message):
        explore(tmp_path, storage=url.format(tmp_path))


def test_optuna_dashboard_opens_the_study(undisturbed):
    from optuna_dashboard import wsgi
    from optuna_dashboard._storage_url import get_storage

    app = wsgi(get_storage(str(Path(undisturbed["run"], "study.log"))))
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": "/api/studies/0"}
    study = json.loads(b"".join(app(request, lambda *_: None)))
    assert study["name"].startswith("small on pynq-z2")
    best = {tuple(trial["values"]) for trial in study["best_trials"]}
    assert sorted(best) == objectives(undisturbed)
