"""What one pass over a source has found out so far."""

from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from feat.data._roles import Schema
from feat.data._table import Batch


@dataclass
class Reading:
    """A source writes here as it reads. Messages have keys, so that a later one can replace an earlier."""

    descriptions: dict[Hashable, str] = field(default_factory=dict)
    cautions: dict[Hashable, str] = field(default_factory=dict)
    skipped_rows: int = 0
    fraction: float | None = None
    schema: Schema | None = None
    # The columns of the model that takes the rows, by folded name, with the categories of any that has them.
    learned: Mapping[Hashable, Sequence[Hashable] | None] = field(default_factory=dict)

    def absorb(self, other: "Reading", key: Hashable = None) -> None:
        """Take over another reading's messages, kept apart from the others by `key`."""
        self.descriptions.update({(key, own): text for own, text in other.descriptions.items()})
        self.cautions.update({(key, own): text for own, text in other.cautions.items()})


Batches = Generator[Batch, None, None]
Source = Callable[[Reading], Batches]
