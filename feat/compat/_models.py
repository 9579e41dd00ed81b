"""The check that both adapters make on what they wrap."""

from typing import Any

from feat._errors import InputError
from feat.models._base import StreamModel


def checked(model: Any) -> StreamModel:
    if not isinstance(model, StreamModel):
        raise InputError(f"Classifier wraps a stream model, such as feat.HoeffdingTree(), not {model!r}.")
    return model
