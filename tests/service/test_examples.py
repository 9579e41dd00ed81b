"""The examples run as they are written."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_loan_service_holds_parity_over_its_workers():
    done = subprocess.run([sys.executable, EXAMPLES / "loan_service.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    overall, recent, accuracy = map(float, re.findall(r"(-?[\d.]+)%", done.stdout))
    assert abs(overall) < 0.5 and abs(recent) < 2 and accuracy > 83
    assert "15,000 decisions" in done.stdout
    assert "(typically " in done.stdout


def test_the_benchmark_prints_a_row_for_each_model_and_stream(capsys):
    runpy.run_path(str(EXAMPLES / "benchmark.py"), run_name="__main__")
    assert (
        re.findall(r"^\| ([a-z]+) ", capsys.readouterr().out, re.MULTILINE)
        == ["ht", "hat", "feat", "fairtree"] * 2
    )
