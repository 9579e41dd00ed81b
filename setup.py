"""Compiles the engine. Everything else about the package is in pyproject.toml."""

import os
import platform
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

FLAGS = [
    "-O3",
    "-g0",
    "-ffp-contract=off",  # a fused multiply-add would round differently on different machines
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-wrapv",
    "-Wno-psabi",
]
SANITIZERS = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# These modules' loops are built from many small functions, and are fast only as one.
INLINED = ("row_loop_avx2", "row_loop_portable", "expert_loop_avx2", "expert_loop_portable", "parity_loop")
ALWAYS_INLINE = ("CYTHON_INLINE", "inline __attribute__((always_inline))")
# These work once a call or a model, not once a row, and build in half the time with less optimisation.
SELDOM_RUN = (
    "archive",
    "model_state",
    "tree_state",
    "leaf_state",
    "books_state",
    "first_sample",
    "options",
    "mixture_state",
    "method_state",
    "_displacement",
    "engine",
    "inspection",
    "vocabulary",
    "named_source",
)
UNROLLED = ("array_rows", "rebinning", "slot_loop_avx2", "slot_loop_portable")
HEADERS = sorted(path.as_posix() for path in Path("feat_core").rglob("*.h"))
ON_X86 = platform.machine().lower() in ("x86_64", "amd64") and "arm64" not in os.environ.get("ARCHFLAGS", "")


def extension(source: Path) -> Extension:
    sanitizers = SANITIZERS if os.environ.get("FEAT_SANITIZE") else []
    unoptimized = ["-O0"] if os.environ.get("FEAT_UNOPTIMIZED") else []
    inlined = source.stem in INLINED and not sanitizers and not unoptimized
    unrolling = ["-funroll-loops"] if source.stem in UNROLLED else []
    quickly = ["-O1"] if source.stem in SELDOM_RUN else []
    vectors = ["-mavx2"] if source.stem.endswith("avx2") and ON_X86 else []
    # GCC would pair neighbouring scalar loads or stores, and so make a quick one wait for a slow one.
    unpaired = ["-fno-tree-slp-vectorize"] if source.stem.startswith(("row_loop", "error_adwin")) else []
    return Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=["."],
        depends=HEADERS,
        define_macros=[ALWAYS_INLINE] if inlined else [],
        extra_compile_args=FLAGS + quickly + unrolling + vectors + unpaired + sanitizers + unoptimized,
        extra_link_args=["-pthread", *sanitizers],
    )


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(
        ext_modules=cythonize(
            [extension(source) for source in sorted(Path("feat_core").rglob("*.pyx"))],
            nthreads=os.cpu_count() or 1,
            build_dir="build/cython",
            compiler_directives={
                "language_level": 3,
                "boundscheck": False,
                "wraparound": False,
                "cdivision": True,
                "auto_pickle": False,
            },
        ),
        options={"build_ext": {"parallel": os.cpu_count() or 1}},
    )
