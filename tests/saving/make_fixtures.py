"""Writes the saved models that every later release must load: python tests/saving/make_fixtures.py

A released version's folder is never written again. A new format version gets a folder of its own.
"""

import json
import lzma
import pickle
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.contents import contents
from support.saved_models import conduct, make, table

from feat.models._file_format import VERSION

KINDS = (
    "ht",
    "hat",
    "faht",
    "feat",
    "fei",
    "fairtree",
    "fairforest",
    "parity",
    "parity-fei",
    "capped",
    "below",
)
KINDS += ("many-groups",)


def main():
    warnings.simplefilter("ignore")
    folder = Path(__file__).parent / "fixtures" / f"v{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    pickles = {}
    for name in KINDS:
        model = make(name, grace_period=150, max_bytes=90_000 if name == "fairforest" else 30_000)
        X, y = table(2000)
        model.learn_many(X[:1250], y[:1250])  # just after the drift, while alternates are growing
        model.save(folder / f"{name}.feat")
        pickles[name] = pickle.dumps(model), contents(model)
        (folder / f"{name}.json").write_text(json.dumps(conduct(model)) + "\n")
    (folder / "pickles.xz").write_bytes(lzma.compress(pickle.dumps(pickles)))


if __name__ == "__main__":
    main()
