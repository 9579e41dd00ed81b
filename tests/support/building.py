"""Builds the consumer module against whichever feat_core lies in a folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

CONSUMER = Path(__file__).parents[1] / "compiled" / "consumer.pyx"


def python(*arguments, cwd, path=None):
    # Whether it builds is the point, and it builds much sooner unoptimised.
    environment = os.environ | {"CFLAGS": "-O0", "FEAT_UNOPTIMIZED": "1"}
    environment |= {"PYTHONPATH": str(path)} if path else {}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_consumer(folder, packages):
    shutil.copy(CONSUMER, folder)
    python("-m", "Cython.Build.Cythonize", "-3", "--inplace", "consumer.pyx", cwd=folder, path=packages)
