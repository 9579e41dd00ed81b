import json
import math

import numpy as np
import pytest

from bench import _output, compare, fairness, memory_cap, recovery
from bench._claims import Claim
from bench._targets import targets
from bench._timing import Result

MACHINE = {"processor": "CPU", "cores": 2, "system": "OS", "simd": "portable", "versions": {"feat": "1"}}


def result(library, rate, model="ht", call="batch", rows=1000, family="plain", stream="adult"):
    passes = [3 * rows / rate, rows / rate]
    return Result(stream, family, library, model, call, rows, passes, 0.8, 5, 2000)


def peers(*rates):
    return [result(name, rate, "Tree") for name, rate in zip(("MOA", "river", "samlb"), rates, strict=False)]


@pytest.mark.parametrize(("rate", "status"), [(4100, "met"), (3900, "MISSED")])
def test_a_target_is_against_the_fastest_peer(rate, status):
    [target] = targets([result("feat", rate), *peers(100, 200, 50)])
    assert (target.ratio, target.against, target.status) == (pytest.approx(rate / 200), "river Tree", status)


def test_a_missing_peer_never_helps_to_meet_a_target():
    assert targets([result("feat", 9000), *peers(100)])[0].status == "unproven without river, samlb"
    assert targets([result("feat", 9000)])[0].status == "not measured"


def test_other_rows_streams_and_families_are_not_compared():
    unlike = [
        result("river", 999, rows=10),
        result("MOA", 999, stream="census"),
        result("MOA", 999, family="forest"),
    ]
    assert targets([result("feat", 1000), *peers(100), *unlike])[0].ratio == pytest.approx(10)


def test_the_other_calls_have_their_own_yardsticks():
    ours = [
        result("feat", rate, call=call) for call, rate in [("batch", 1000), ("dicts", 150), ("evaluate", 900)]
    ]
    others = [
        result("feat", 1500, call="batch, 2 threads"),
        result("river", 100, call="dicts, Rust"),
        *peers(500),
    ]
    found = {target.what: (round(target.ratio, 3), target.status) for target in targets(ours + others)}
    assert found["ht, dicts"] == (1.5, "MISSED")
    assert found["ht, evaluate"] == (0.9, "met")
    assert found["ht, batch, 2 threads"] == (1.5, "MISSED")


def test_a_claim_that_was_not_measured_is_not_met():
    assert [Claim("", value, most=0.3).status for value in (0.3, 0.31, math.nan)] == [
        "met",
        "MISSED",
        "not measured",
    ]
    assert not any(claim.met for claim in fairness.claims({}))


def test_one_bad_shuffle_misses_the_bound_on_every_shuffle():
    found = {("Adult", "fairtree"): fairness.summarise([{"accuracy": 85, "gap": gap} for gap in (0, 0, 0.4)])}
    assert [claim.status for claim in fairness.claims(found)[:2]] == ["met", "MISSED"]


@pytest.mark.parametrize(("within", "rows"), [("1111", 0), ("0011", 1000), ("0101", 1500), ("1110", None)])
def test_recovery_counts_to_the_last_relapse(within, rows):
    assert recovery.rows_to_recover(np.array([mark == "1" for mark in within]), 500) == rows


def test_recovery_is_to_the_fresh_models_level():
    fresh = np.array([[0.5, 0.6, 0.8, 0.8], [0.0, 0.0, 0.1, 0.1]])
    drifted = np.array([[0.9, 0.9, 0.4, 0.79, 0.8, 0.85], [0.2, 0.2, -0.1, 0.2, 0.11, 0.1]])
    found = recovery.summarise(drifted, fresh, 5000)
    assert [found["accuracy"][key] for key in ("before", "worst", "fresh", "rows")] == [0.9, 0.4, 0.8, 5000]
    assert [found["gap"][key] for key in ("before", "worst", "fresh", "rows")] == [0.2, -0.1, 0.1, 10_000]


@pytest.mark.parametrize(
    ("last", "met"),
    [
        ({}, [True, True, True, True]),
        ({"model_bytes": 101}, [False, True, True, True]),
        ({"process_bytes": 1100}, [True, True, False, True]),
        ({"seconds": 2.1}, [True, True, True, False]),
    ],
)
def test_each_check_of_the_memory_cap_can_fail(last, met):
    usual = {"rows": 10, "seconds": 1, "model_bytes": 100, "process_bytes": 1000}
    tenths = [memory_cap.Tenth(**usual)] * 9 + [memory_cap.Tenth(**usual | last)]
    assert [claim.met for claim in memory_cap.claims("hat", tenths, 100)] == met
    assert not memory_cap.claims("hat", tenths, 1000)[1].met


def test_updating_the_docs_replaces_one_section_only(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Top\n<!-- a:start -->\nstale\n<!-- a:end -->\nEnd\n")
    table = _output.Table("T", ("Name", "Rate"), [("ht", "12")])
    for _ in range(2):
        _output.update_docs("a", [table], page, MACHINE)
    assert page.read_text() == (
        "Top\n<!-- a:start -->\n\n**T**\n\n| Name | Rate |\n| ---- | ---: |\n| ht   |   12 |\n\n"
        "Measured on CPU, 2 cores, OS, portable path. feat 1.\n\n<!-- a:end -->\nEnd\n"
    )
    with pytest.raises(SystemExit, match="b:start"):
        _output.update_docs("b", [table], page, MACHINE)


def test_two_saved_runs_are_compared(tmp_path, capsys):
    paths = [tmp_path / "old.json", tmp_path / "new.json"]
    for path, rate in zip(paths, (2000, 5000), strict=True):
        path.write_text(json.dumps({"results": [result(name, rate).record() for name in ("feat", "MOA")]}))
    compare.main(list(map(str, paths)))
    [row] = capsys.readouterr().out.splitlines()[4:]
    assert [cell.strip() for cell in row.split("|")[1:7]] == ["adult", "ht", "batch", "2", "5", "2.50"]
