import json
import os
import subprocess
import sys
from pathlib import Path


def test_ten_thousand_mutations_cause_no_crash_and_no_hang(tmp_path):
    search_path = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    result = subprocess.run(
        [sys.executable, "-m", "support.mutations", tmp_path, "0", "10000"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, f"{result.stderr}\nat seed {(tmp_path / 'seed').read_text()}"
    tally = json.loads(result.stdout)
    assert tally["raw refused"] == 5000
    # Both the checks and the use of a strange model were reached, by way of the header and of the numbers.
    assert min(tally[f"{way} {end}"] for way in ("header", "numbers") for end in ("loaded", "refused")) > 300
