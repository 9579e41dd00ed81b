"""Users' text on a terminal."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """Text in which the characters that would steer a terminal are spelled out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(value))
