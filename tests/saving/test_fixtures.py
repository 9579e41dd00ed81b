import json
from pathlib import Path

import pytest
from support.saved_bytes import split
from support.saved_models import conduct

import feat
from feat.models._file_format import VERSION
from feat.models._saving import KINDS

FOLDER = Path(__file__).parent / "fixtures"
CURRENT = sorted(FOLDER.glob(f"v{VERSION}/*.feat"))


def test_every_kind_of_model_has_a_fixture():
    assert {type(feat.load(path)) for path in CURRENT} == set(KINDS.values())


@pytest.mark.filterwarnings("ignore::feat.FeatWarning")
@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.feat")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_fixture_does_what_it_did_when_it_was_saved(path):
    recorded, found = json.loads(path.with_suffix(".json").read_text()), conduct(feat.load(path))
    assert found.pop("probabilities") == pytest.approx(recorded.pop("probabilities"), rel=1e-9)
    assert found == recorded


@pytest.mark.parametrize("path", CURRENT, ids=lambda path: path.stem)
def test_a_fixture_loads_whole(path, tmp_path):
    feat.load(path).save(tmp_path / "again")
    (header, numbers), (new_header, new_numbers) = (
        split(path.read_bytes()),
        split((tmp_path / "again").read_bytes()),
    )
    assert new_numbers.tobytes() == numbers.tobytes()
    del header["model"], new_header["model"]  # a later release may add parameters
    assert new_header == header
