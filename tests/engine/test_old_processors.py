import os
import platform
import shutil
import subprocess
import sys

import pytest


@pytest.mark.skipif(
    not shutil.which("qemu-x86_64") or platform.machine() != "x86_64", reason="needs qemu-user"
)
@pytest.mark.skipif("FEAT_SANITIZE" in os.environ, reason="the sanitizers do not run under qemu")
def test_a_processor_without_avx_gets_the_portable_code():
    script = (
        "import feat, feat_core, numpy as np; X = np.arange(600.0).reshape(300, 2) % 7;"
        "print(feat_core.simd_path(), *(feat.make(name, **more).prequential(X, X[:, 0] > 2)[-1]"
        "for name, more in [('hat', {}), ('fairtree', {'parity': None})]))"
    )
    command = ["qemu-x86_64", "-cpu", "Nehalem", sys.executable, "-c", script]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS")}
    found = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True, text=True).stdout
    assert found.split() == ["portable", "True", "True"]
