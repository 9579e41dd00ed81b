import json
import sys

import numpy as np
import pytest

import feat
from bench import __main__ as command
from bench import _builds, _ours, _output, speedup, throughput
from bench._peers import River, Samlb
from bench._settings import Settings
from bench._timing import Effort, row_by_row
from bench._workloads import Workload


def test_every_library_gets_the_same_rows():
    work = Workload.named("adult").head(400)
    table = work.X.append_column("label", work.y).to_pandas()
    assert [list(row.values()) for row in work.dicts()] == [list(row.values()) for row in work.X.to_pylist()]
    assert np.array_equal(work.matrix()[:, -1], work.coded_labels)
    coded = np.array([list(row.values()) for row in work.coded_dicts])
    assert np.array_equal(coded, np.nan_to_num(work.matrix()[:, :-1], nan=-1))
    for name, cells, n_categories in zip(table, work.matrix().T, work.n_categories(), strict=True):
        assert np.array_equal(np.isnan(cells), table[name].isna())
        if n_categories:
            pairs = set(zip(table[name].dropna(), cells[~np.isnan(cells)], strict=True))
            assert len(pairs) == table[name].nunique() == len({code for _, code in pairs})
        else:
            assert np.array_equal(cells, table[name])


def test_a_row_is_predicted_before_it_is_learned():
    class Parrot:
        last = None

        def predict_one(self, x):
            return self.last

        def learn_one(self, x, y):
            self.last = y

    assert row_by_row(Parrot(), [{}] * 3, "abc") == [None, "a", "b"]


@pytest.mark.parametrize("peer", [River, Samlb])
def test_a_peer_learns(peer):
    pytest.importorskip(peer.name)
    work = Workload.named("numeric", 3000)
    found = peer().run("plain", work, Settings(200, 1e-7, 0.05), Effort(1, 0))
    assert found.accuracy > max(np.bincount(work.coded_labels)) / 3000 + 0.1


def test_missing_peers_are_reported_and_the_rest_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "samlb._samlb_core", None)
    options = "--quick --check --streams adult --models ht --peers moa,samlb"
    assert throughput.main([*options.split(), "--out", str(tmp_path)]) == 1
    record = json.loads((tmp_path / "throughput.json").read_text())
    assert set(record["missing"]) == {"moa", "samlb"}
    assert {target["status"] for target in record["targets"]} == {"not measured"}
    batch, text, dicts = record["results"]
    assert batch["accuracy"] == text["accuracy"] == dicts["accuracy"] > 0.8
    assert "java is not on the PATH" in capsys.readouterr().out


def test_a_part_that_fails_does_not_stop_the_rest(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(_output.ROOT)
    monkeypatch.setitem(command.PARTS, "throughput", command.Part("absent"))
    (tmp_path / "absent.json").write_text('{"targets": [{"status": "met"}]}')
    options = "--quick --parts throughput,latency --models ht --peers none"
    assert command.main([*options.split(), "--out", str(tmp_path)]) == 1
    assert list(json.loads((tmp_path / "latency.json").read_text())["results"]) == ["`ht`"]
    printed = capfd.readouterr().out
    assert "FAILED with status 1" in printed and "1 of 1" not in printed


def test_a_build_in_another_process_learns_the_same_rows():
    work = Workload.named("numeric", 3000)
    with _builds.worker(_output.ROOT) as prepare:
        there = prepare("hat", _ours.BATCH, work)(Effort(2, 0))
    here = _ours.run("hat", _ours.BATCH, work, Effort(1, 0))
    assert (len(there.passes), there.accuracy, there.bytes) == (2, here.accuracy, here.bytes)


def test_without_the_history_nothing_is_measured_and_the_reason_is_given(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(_builds, "ROOT", tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert speedup.main(["--check", "--out", str(tmp_path)]) == 1
    assert "git finds no commit" in capsys.readouterr().out


@pytest.mark.parametrize(
    "options", ["--update-docs --quick", "--update-docs --streams adult", "--models hta"]
)
def test_bad_options_are_refused(options):
    with pytest.raises(SystemExit, match="2"):
        command.main(options.split())


def test_categories_written_as_numbers_stay_categories_in_every_call():
    rows = [{"code": code % 7, "sex": "FM"[code % 2], "y": code % 7 % 2} for code in range(1500)]
    task = {"sensitive": "sex", "protected": "F", "positive": 1}
    work = Workload.of("codes", feat.Stream(rows, target="y", categorical=["code"], shuffle=0, **task))
    calls = (_ours.BATCH, _ours.TEXT, _ours.OBJECTS, _ours.DICTS, _ours.EVALUATE)
    found = [_ours.run("ht", call, work, Effort(1, 0)) for call in calls]
    assert {result.nodes for result in found} == {8}
    assert len({result.accuracy for result in found}) == 1
