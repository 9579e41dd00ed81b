"""What every figure shares. No figure touches pyplot, so none needs a display or leaks."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from feat._errors import import_extra
from feat.reporting._text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Readers with the common kinds of colour blindness can tell neighbours apart.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#332288", "#882255", "#999933", "#000000"),
)
GREY = "#7a828c"
OUTSIDE: dict[str, Any] = {"loc": "outside right upper", "frameon": False, "fontsize": 9}
_MARKERS = "osD^vph<>*dPX"
_DASHES = ("-", "--", ":", "-.")


def styles() -> Iterator[tuple[str, str, str]]:
    """A colour, a marker and a dash pattern for each model. Colour and dashes alone tell 40 apart."""
    for i in itertools.count():
        yield (
            COLOURS[i % len(COLOURS)],
            _MARKERS[i % len(_MARKERS)],
            _DASHES[i // len(COLOURS) % len(_DASHES)],
        )


def new_figure(width: float, height: float) -> "Figure":
    import_extra("matplotlib", "plot")
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def plain(value: object, limit: int = 60) -> str:
    """Text that matplotlib shows as it is: no mathematics, and no legend entry hidden by an underscore."""
    text = printable(value)
    text = text if len(text) <= limit else text[: limit - 1] + "…"
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def tidy(axes: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25, linewidth=0.6)
    axes.set_axisbelow(True)
