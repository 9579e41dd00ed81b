"""Fast decision trees for data streams that keep their decisions fair between groups."""

from feat._errors import FeatWarning, InputError
from feat.data._task import Below

__version__ = "0.1.0"

__all__ = [
    "Below",
    "FeatWarning",
    "InputError",
]
