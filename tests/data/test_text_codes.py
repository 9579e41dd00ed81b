"""The compiled passes over text, against plain Python."""

import random
import re

import numpy as np
import pyarrow as pa
import pytest

from feat import InputError
from feat.data._convert import as_column
from feat_core._bindings.text_scan import columns_with_padding, count_lines


@pytest.mark.parametrize("n_values", [1, 30, 3000])
def test_text_is_coded_in_order_of_first_sight(n_values):
    draw = random.Random(n_values)
    # Long values that differ in one late byte, or only in length, must not meet.
    words = [
        "a" * draw.randrange(45) + "".join(draw.choices("a\0é", k=draw.randrange(6))) for _ in range(n_values)
    ]
    cells = draw.choices([*words, None], k=5000)
    arrays = [pa.array(cells, kind) for kind in (pa.string(), pa.large_string())]
    arrays += [pa.chunked_array([each[:7], each[7:7], each[7:]]) for each in arrays]
    for array in (*arrays, np.array(cells, object), np.array(cells[::-1], object)[::-1]):
        column = as_column(array, "x")
        assert column.decoded().tolist() == cells
        assert column.values == [cell for cell in dict.fromkeys(cells) if cell is not None]


def test_bytes_that_are_not_text_are_refused():
    with pytest.raises(InputError, match="x cannot be read as text"):
        as_column(pa.array([b"\xff"]).view(pa.string()), "x")


def test_scans():
    draw = random.Random(0)
    for n_lines in (0, 1, 3, 400):
        rows = [
            draw.choices(["007", "01", "0.007", "1007", '"a,b"', ""], [1, 9, 9, 9, 9, 9], k=9)
            for _ in range(n_lines)
        ]
        data = "".join(",".join(row) + "\n" for row in rows).encode()
        padded = {index for row in rows for index, cell in enumerate(row) if re.fullmatch(r"0\d\d", cell)}
        assert (count_lines(data), columns_with_padding(data, ord(","), ord('"'))) == (n_lines, padded)
    assert count_lines(b"\n" * 1000) == 1000
