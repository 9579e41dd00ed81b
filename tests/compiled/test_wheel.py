import os
import zipfile
from pathlib import Path

import pytest
from support.building import build_consumer, python

ROOT = Path(__file__).parents[2]
PROGRAM = """
import consumer, feat, feat_core, numpy as np
X = np.random.default_rng(0).normal(size=(3000, 2))
y = (X[:, 0] > 0).astype(np.intc)
predictions = np.empty_like(y)
with feat.HoeffdingTree().compiled([0, 1], [0, 1]) as opened:
    consumer.prequential(opened, X, y, predictions)
assert predictions[1:].tolist() == feat.HoeffdingTree().prequential(X, y)[1:].tolist()
assert feat.evaluate(feat.FEAT(), feat.datasets.adult()).rows == 48842
print(feat_core.__file__)
"""


@pytest.mark.skipif("FEAT_SANITIZE" in os.environ, reason="it would only repeat the build")
def test_a_module_builds_against_the_wheel_that_the_sdist_gives(tmp_path, monkeypatch):
    monkeypatch.setenv("FEAT_UNOPTIMIZED", "1")  # packaging is the point, and this builds much sooner
    python("-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {"feat/py.typed", "feat_core/py.typed", "feat_core/api.pxd", "feat_core/_adwin.pyi"} <= names
    assert not [name for name in names if name.endswith(".c") or name.startswith(("tests", "bench"))]

    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel, cwd=tmp_path)
    build_consumer(tmp_path, site)
    assert python("-c", PROGRAM, cwd=tmp_path, path=site).startswith(str(site))
