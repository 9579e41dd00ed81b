"""Assigning to a parameter is refused, unless the estimator makes it take effect."""

import difflib
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

from feat._errors import InputError, warn
from feat.models._parameters import KINDS

_T = TypeVar("_T")


class yielding_property(Generic[_T]):
    """A property that gives way to an attribute of the user's, who may have had its name first."""

    def __init__(self, read: Callable[[Any], _T]) -> None:
        self._read, self.__doc__ = read, read.__doc__

    def __get__(self, model: Any, kind: Any = None) -> _T:
        return cast(_T, self) if model is None else self._read(model)


class _Assignable:
    """Any other attribute is the user's own, and is kept as on any object."""

    @property
    def params(self) -> dict[str, Any]:
        raise NotImplementedError

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or "_core" not in vars(self):
            super().__setattr__(name, value)
        elif type(self) in KINDS.values():
            self._assign(name, value)
        else:
            self._assign_in_subclass(name, value)

    def _assign(self, name: str, value: Any) -> None:
        params = self.params
        name = "parity" if name == "notion" and "parity" in params else name
        if name in params and name not in vars(self):  # an older pickle may have an attribute of that name
            if repr(value) != repr(params[name]):
                raise InputError(
                    f"{name} is fixed once a model is built, so assigning to it would change nothing. "
                    f"Build another with model.clone({name}={value!r})."
                )
            return
        if name not in vars(self):
            if owners := [kind.__name__ for kind in KINDS.values() if name in kind._PARAMETERS]:
                kind = type(self).__name__
                warn(f"{kind} has no parameter {name!r}, so the model ignores it. {owners[-1]} has one.")
            elif near := difflib.get_close_matches(name, params, 1, 0.85):
                warn(f"{name!r} is no parameter, so the model ignores it. Did you mean {near[0]!r}?")
        super().__setattr__(name, value)

    def _assign_in_subclass(self, name: str, value: Any) -> None:
        """A subclass may have had an attribute of this name before there was such a parameter."""
        try:
            if name in self.params and name not in vars(self):
                return self._assign(name, value)
        except InputError:
            warn(f"Assigning to {name} does not change the parameter {name}. Give it to __init__ instead.")
        return super().__setattr__(name, value)
