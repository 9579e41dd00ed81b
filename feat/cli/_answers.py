"""What `feat serve` remembers of each id: its answer, and its row until the label comes."""

import json
from collections import OrderedDict
from typing import Any, NamedTuple

from feat._errors import InputError

MOST_BYTES = 64 * 2**20


class Entry(NamedTuple):
    """Each part is JSON on one line. Text takes a fifth of the memory of objects, and is saved as it is."""

    answer: str
    row: str  # empty once it is learned
    label: str  # empty until then


class Answers:
    """Forgets the oldest ids beyond `most`, or beyond MOST_BYTES of text."""

    def __init__(self, most: int) -> None:
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._most, self._n_bytes = most, 0
        self.n_never_labelled = 0

    def get(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def put(self, key: str, entry: Entry) -> None:
        earlier = self._entries.get(key)
        self._n_bytes += _size(key, entry) - (_size(key, earlier) if earlier else 0)
        self._entries[key] = entry
        while len(self._entries) > self._most or self._n_bytes > MOST_BYTES:
            key, entry = self._entries.popitem(last=False)
            self._n_bytes -= _size(key, entry)
            self.n_never_labelled += not entry.label

    def copied(self) -> list[Entry]:
        return list(self._entries.values())

    def restore(self, text: Any, source: str) -> None:
        """Takes what `as_text` gave."""
        try:
            for line in text.splitlines():
                entry = Entry(*line.split("\t"))
                self.put(str(json.loads(entry.answer)["id"]), entry)
        except (AttributeError, TypeError, ValueError, KeyError, RecursionError):
            raise InputError(f"{source} is damaged: the ids that it has served cannot be read.") from None


def as_text(entries: list[Entry]) -> str:
    return "\n".join(map("\t".join, entries))


def _size(key: str, entry: Entry) -> int:
    return len(key) + len(entry.answer) + len(entry.row) + len(entry.label)
