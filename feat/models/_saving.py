"""A model taken apart into plain values and put together again, for files, pickles and copies."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from feat._errors import InputError
from feat._files import replacing
from feat.data._task import TWO_GROUPS, Task
from feat.models import _file_format
from feat.models._core import Core
from feat_core._saving import model_state

if TYPE_CHECKING:
    from feat.models._base import StreamModel

KINDS: dict[str, type["StreamModel"]] = {}  # the only classes that a file can name
# Any other attribute is a user's or a subclass's, which a pickle keeps and a file does not.
_OWN_ATTRIBUTES = ("_core", "_params", "_recording", "_model", "_pattern")


def save(model: "StreamModel", path: str | os.PathLike[str]) -> None:
    header, state = _take_apart(model)
    with replacing(path) as file:
        _file_format.write(file, header, state)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote, ready to go on where it stopped. Loading runs no code from the file.

    >>> import feat, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     feat.FEAT(grace_period=100).save(f"{folder}/model.feat")
    ...     feat.load(f"{folder}/model.feat")
    FEAT(grace_period=100)
    """
    name = os.fsdecode(path)
    with open(path, "rb") as file:
        version, header, state = _file_format.read(file, name)
    try:
        return _put_together(version, header, state)
    except KeyError as error:
        raise InputError(f"{name} is damaged: its header has no valid {error}.") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{name} is damaged: {str(error).rstrip('.')}.") from None


def reduced(model: "StreamModel") -> tuple[Any, ...]:
    extras = {name: value for name, value in vars(model).items() if name not in _OWN_ATTRIBUTES}
    return unpickle, (_file_format.VERSION, *_take_apart(model), type(model)), extras or None


def unpickle(version: int, header: dict[str, Any], state: bytes, kind: type["StreamModel"]) -> "StreamModel":
    """Pickles name this function and their class's module, so neither may move."""
    _file_format.check_version(version, "This pickle")
    model = _put_together(version, header, state)
    model.__class__ = kind  # it may be a user's subclass
    return model


def kind_of(model: "StreamModel") -> str:
    return next(kind.__name__ for kind in type(model).__mro__ if kind in KINDS.values())


def build(recipe: Mapping[str, Any]) -> "StreamModel":
    return KINDS[recipe["kind"]]._from_recipe(recipe)


def _take_apart(model: "StreamModel") -> tuple[dict[str, Any], bytes]:
    core = model._core
    with core.lock:
        vocabulary = core.vocabulary
        header = {
            "model": model._recipe(),
            "shifts": bool(model._recording),
            "task": core.task.arguments(),
            "features": [
                [feature.name, list(feature.values) if feature.categorical else None, feature.full]
                for feature in vocabulary.features.values()
            ],
            "features_full": vocabulary.full,
            "classes": list(vocabulary.classes.values),
            "groups": list(vocabulary.groups.values),
            "remarks": dict(core.remarks),
        }
        return header, np.frombuffer(model_state.dump(core.engine)).astype("<f8", copy=False).tobytes()


def _put_together(version: int, header: Mapping[str, Any], state: bytes) -> "StreamModel":
    model = build(header["model"])
    core = Core(model._core.params)
    if model._core.parity is not None:
        core.set_parity(model._core.parity)
    model_state.restore(core.engine, np.frombuffer(state, "<f8").astype(np.float64).tobytes(), version)
    if not all(isinstance(name, str | int) for name, _, _ in header["features"]):
        raise ValueError("a feature has no name")
    core.vocabulary.restore(header["features"], header["classes"], header["groups"], header["features_full"])
    task = Task.of(**header["task"])
    if task.protected is not None and tuple(header["groups"]) != TWO_GROUPS:
        raise ValueError("its groups do not match its task")
    positives = [code for code, label in enumerate(header["classes"]) if task.is_positive(label)]
    if core.engine.positive not in (positives or [-1]):
        raise ValueError("its positive label does not match its task")
    core.set_task(task)
    if not header["shifts"]:
        model._recording = 0  # the scorer inside a `Parity`, whose own parity is switched off
    core.remarks = dict(header["remarks"])
    model._use_core(core)
    return model
