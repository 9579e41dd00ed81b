"""MOA, timed inside the JVM. Its jar is fetched on first use, since MOA is under the GPL."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from bench._output import CACHE, progress
from bench._settings import N_TREES, Settings
from bench._timing import Effort, MissingPeerError, Result
from bench._workloads import Workload
from feat._files import replacing

_CAPYMOA = "0.15.1"
_PROGRAM = Path(__file__).with_name("MoaRun.java")
_JVM_OPTIONS = (
    "-XX:+UseParallelGC",
    "-Xms1g",
    "-Xmx3g",
    *(
        f"--add-opens=java.base/java.{package}=ALL-UNNAMED"
        for package in ("lang", "util", "util.concurrent.atomic")
    ),
)
_CLASSES = {
    "plain": "HoeffdingTree",
    "adaptive": "HoeffdingAdaptiveTree",
    "efdt": "EFDT",
    "forest": "AdaptiveRandomForest",
    "patches": "StreamingRandomPatches",
}
_WARM_UP = 3.0  # seconds


class Moa:
    name = "MOA"

    def __init__(self) -> None:
        for program in ("java", "javac"):
            if shutil.which(program) is None:
                raise MissingPeerError(f"{program} is not on the PATH; install a JDK, 11 or later")
        given = os.environ.get("MOA_JAR")
        self._jar = Path(given) if given else _fetched_jar()
        if not self._jar.is_file():
            raise MissingPeerError(f"MOA_JAR names {given}, which is not a file")
        # Compiled apart: run from source, the compiler's own code would compete for the JIT.
        _output_of(["javac", "-proc:none", "-cp", str(self._jar), "-d", str(CACHE), str(_PROGRAM)])
        java = _output_of(["java", "--version"]).splitlines()[0]
        self.version = f"{self._jar.name if given else f'from capymoa {_CAPYMOA}'} on {java}"

    def run(self, family: str, work: Workload, settings: Settings | None, effort: Effort) -> Result:
        with tempfile.TemporaryDirectory() as folder:
            rows, agent = Path(folder, "rows"), Path(folder, "agent.jar")
            work.matrix().astype("<f8").tofile(rows)
            with zipfile.ZipFile(agent, "w") as jar:
                # MOA can weigh a model only when the agent inside its jar has been started.
                jar.writestr("META-INF/MANIFEST.MF", "Premain-Class: sizeof.agent.SizeOfAgent\n")
            class_path = f"{self._jar}{os.pathsep}{CACHE}"
            java = ["java", *_JVM_OPTIONS, f"-javaagent:{agent}", "-cp", class_path, _PROGRAM.stem]
            sizes = ",".join(map(str, work.n_categories()))
            arguments = [rows, sizes, _learner(family, settings), effort.passes, 3 * effort.seconds]
            arguments.append(min(_WARM_UP, 10 * effort.seconds))
            found = json.loads(_output_of([*map(str, java + arguments)]).splitlines()[-1])
        figures = found["passes"], found["correct"] / work.n_rows, found["nodes"], found["bytes"]
        return Result(work.name, family, self.name, _CLASSES[family], "in the JVM", work.n_rows, *figures)


def _learner(family: str, settings: Settings | None) -> str:
    if settings is None:
        forest = family in ("forest", "patches")
        return f"meta.{_CLASSES[family]} -s {N_TREES}" if forest else f"trees.{_CLASSES[family]}"
    tree = f"-g {settings.grace_period} -c {settings.delta} -t {settings.tau}"
    if family != "forest":
        return f"trees.{_CLASSES[family]} {tree}"
    return (
        f"meta.AdaptiveRandomForest -l (ARFHoeffdingTree -e 2000000 {tree}) -s {N_TREES} -j 1"
        f" -o (Specified m (integer value)) -m {settings.max_features} -a {settings.lambda_value}"
    )


def _fetched_jar() -> Path:
    jar = CACHE / f"moa-capymoa-{_CAPYMOA}.jar"
    if not jar.exists():
        progress(f"Fetching MOA's jar from the capymoa {_CAPYMOA} wheel (60 MB)")
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            download = ["download", "--no-deps", "--only-binary=:all:", "--dest", folder]
            _output_of([sys.executable, "-m", "pip", *download, f"capymoa=={_CAPYMOA}"])
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel, replacing(jar) as file:
                file.write(wheel.read("capymoa/jar/moa.jar"))
    return jar


def _output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        lines = [line for line in done.stderr.splitlines() if line.strip() and not line.startswith("\t")]
        raise MissingPeerError(f"{Path(command[0]).name} failed: {' '.join(lines[-2:]) or done.returncode}")
    return done.stdout
