"""Assigning to a parameter is refused, unless the estimator makes it take effect."""

import difflib
from typing import Any

from feat._errors import InputError, warn
from feat.models._parameters import KINDS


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
        name = "parity" if name == "notion" else name
        if name in params:
            if repr(value) != repr(params[name]):
                raise InputError(
                    f"{name} is fixed once a model is built, so assigning to it would change nothing. "
                    f"Build another with model.clone({name}={value!r})."
                )
        elif owners := [kind.__name__ for kind in KINDS.values() if name in kind._PARAMETERS]:
            raise InputError(
                f"{type(self).__name__} has no parameter {name!r}, so assigning to it would change nothing. "
                f"{owners[-1]} has one."
            )
        else:
            if name not in vars(self) and (near := difflib.get_close_matches(name, params, 1, 0.85)):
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
