"""The shifted decision boundary."""

import numbers
import warnings
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from feat._errors import FeatWarning, InputError
from feat.batch._base import Rows, Wrapper
from feat.batch._curve import Frontier, ShiftCurve, best_pair, best_shift, shift_curve
from feat.batch._inputs import PRIVILEGED, PROTECTED, Flags, Sides, check_number, take_rows
from feat.batch._learners import confidence_with

_NEAR_ZERO = 0.02  # with no epsilon, a larger bias that ties leave behind gets a warning


class ShiftedDecisionBoundary(Wrapper):
    """Lowers the protected group's threshold on a classifier's confidence, to reach statistical parity.

    A protected row is granted when its signed confidence exceeds `-shift_`, and a privileged one when it
    exceeds `-privileged_shift_`, which is 0 unless `shift` is "both".

    estimator: a scikit-learn classifier or a stream model. By default, logistic regression.
    protected: a sensitive value, a list of them or `Below(limit)`. By default a stream model's own, or
        else the one of two groups with the lower share of positive labels.
    positive: the favourable label. By default a stream model's own, or else the greater label.
    epsilon: take the least error with a bias of at most this size. None takes the bias nearest to zero.
    prefit: whether the classifier is used as it is, or a copy is trained. "auto" uses a trained one.
    holdout: when a copy is trained, the share of the rows kept back for the shift. 0 uses all for both.
    shift: "protected" moves that group's threshold, as the paper does. "both" moves both, up or down, for
        a lower error.
    allow_negative: also consider raising the protected group's threshold, which takes decisions away.
    predict_method: "predict_proba", "decision_function", or "auto" for the first that exists.

    `fit` sets the shifts, `curve_`, and the `error_` and `bias_` on the rows that chose the shift.

    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[1], [2], [3], [6], [4], [7], [8], [9]], [0, 0, 0, 1, 0, 1, 1, 1]
    >>> sex = ["F"] * 4 + ["M"] * 4
    >>> fair = ShiftedDecisionBoundary(LogisticRegression().fit(X, y), protected="F")
    >>> fair.fit(X, y, sensitive_features=sex).predict(X, sensitive_features=sex)
    array([0, 1, 1, 1, 0, 1, 1, 1])
    >>> fair.set_epsilon(0.25).predict(X, sensitive_features=sex)
    array([0, 0, 1, 1, 0, 1, 1, 1])
    """

    __module__ = "feat.batch"
    __metadata_request__decision_function: ClassVar = {"sensitive_features": True}

    shift: Literal["protected", "both"] = "protected"  # these two are also for older pickles
    privileged_shift_: float = 0.0
    shift_: float
    error_: float
    bias_: float

    def __init__(
        self,
        estimator: Any = None,
        *,
        protected: Any = None,
        positive: Any = None,
        epsilon: float | None = None,
        shift: Literal["protected", "both"] = "protected",
        prefit: bool | str = "auto",
        holdout: float = 0.5,
        allow_negative: bool = False,
        predict_method: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.protected = protected
        self.positive = positive
        self.epsilon = epsilon
        self.shift = shift
        self.prefit = prefit
        self.holdout = holdout
        self.allow_negative = allow_negative
        self.predict_method = predict_method
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None) -> Self:
        """Train the classifier if need be, and find the shift."""
        check_number("holdout", self.holdout, 0, 1)
        _check_epsilon(self.epsilon)
        if self.shift not in ("protected", "both"):
            raise InputError(f"shift takes 'protected' or 'both', not {self.shift!r}.")
        trained = self._is_trained(self.prefit)
        rows = self._read(X, y, sensitive_features)
        if trained or not self.holdout:
            learner = self.estimator if trained else self._train(X, rows.positive, rows.sensitive)
        else:
            held = self._held_out(rows)
            first, second = np.flatnonzero(~held), np.flatnonzero(held)
            learner = self._train(take_rows(X, first), rows.positive[first], rows.sensitive[first])
            X = take_rows(X, second)
            rows = Rows(rows.positive[second], rows.sensitive[second], rows.sides[second])
        confidence = confidence_with(learner, X, rows.sensitive, self.positive_, self.predict_method)
        self.curve_, self.privileged_shift_ = shift_curve(confidence, rows.positive, rows.sides), 0.0
        self._scored = (confidence, rows.positive, rows.sides) if self.shift == "both" else None
        self._one_row = 1 / np.count_nonzero(rows.sides == PROTECTED)
        self.estimator_ = learner
        return self._choose(self.epsilon)

    def set_shift(self, shift: float) -> Self:
        """Use this shift for the protected group from now on, without training again."""
        check_is_fitted(self)
        if not isinstance(shift, numbers.Real):
            raise InputError(f"shift takes a number, not {shift!r}.")
        self.error_, self.bias_ = self.curve_.at(float(shift))
        self.shift_ = float(shift)
        return self

    def set_epsilon(self, epsilon: float | None) -> Self:
        """Choose the shift again for another bound on the bias, without training again."""
        check_is_fitted(self)
        _check_epsilon(epsilon)
        self.epsilon = epsilon
        return self._choose(epsilon)

    def decision_function(self, X: Any, *, sensitive_features: Any = None) -> NDArray[np.float64]:
        """The shifted confidence. As in scikit-learn, it is above 0 for `classes_[1]`."""
        shifted = self._shifted(X, sensitive_features)
        return shifted if self._labels.positive_at else np.nextafter(-shifted, np.inf)

    def predict(self, X: Any, *, sensitive_features: Any = None) -> NDArray[Any]:
        """Each row's label. A row whose group is missing or new gets the unshifted threshold."""
        granted = self._shifted(X, sensitive_features) > 0
        return self._labels.labels(granted)

    def curve(self, X: Any, y: Any, *, sensitive_features: Any = None) -> ShiftCurve:
        """Error and bias against the shift on other rows, such as a test set."""
        sensitive, sides = self._groups_at_prediction(X, sensitive_features)
        if not ((sides == PROTECTED).any() and (sides == PRIVILEGED).any()):
            raise InputError("A curve of the bias needs rows of both groups.")
        confidence = confidence_with(self.estimator_, X, sensitive, self.positive_, self.predict_method)
        return shift_curve(
            self._with_privileged_shift(confidence, sides), self._labels.flags(y, len(sides)), sides
        )

    def _shifted(self, X: Any, sensitive_features: Any) -> NDArray[np.float64]:
        sensitive, sides = self._groups_at_prediction(X, sensitive_features)
        confidence = confidence_with(self.estimator_, X, sensitive, self.positive_, self.predict_method)
        return np.where(
            sides == PROTECTED, confidence + self.shift_, self._with_privileged_shift(confidence, sides)
        )

    def _with_privileged_shift(self, confidence: NDArray[np.float64], sides: Sides) -> NDArray[np.float64]:
        return np.where(sides == PRIVILEGED, confidence + self.privileged_shift_, confidence)

    def _held_out(self, rows: Rows) -> Flags:
        """The same share of each group's positive and negative rows."""
        order = check_random_state(self.random_state).permutation(len(rows.sides))
        strata = (2 * rows.sides + rows.positive)[order]
        held = np.zeros(len(order), bool)
        for stratum in np.unique(strata):
            members = order[strata == stratum]
            held[members[: int(np.ceil(self.holdout * len(members)))]] = True
        if len(np.unique(rows.positive[~held])) < 2:
            raise InputError(
                f"holdout={self.holdout} leaves too few of the {len(held)} rows to train on. "
                "Lower it, or use holdout=0 to train and shift on the same rows."
            )
        return held

    def _is_constant(self, confidence: NDArray[np.float64], sides: Sides) -> bool:
        shifts = np.where(sides == PROTECTED, self.shift_, self.privileged_shift_)
        return len(np.unique((confidence + shifts > 0)[sides >= 0])) == 1

    def _choose(self, epsilon: float | None) -> Self:
        scored = getattr(self, "_scored", None)
        if scored is None:
            self.set_shift(best_shift(self.curve_, epsilon, self.allow_negative))
        else:
            confidence, positive, sides = scored
            frontiers = [Frontier.of(confidence, positive, sides == side) for side in (PRIVILEGED, PROTECTED)]
            self.privileged_shift_, shift = best_pair(frontiers[0], frontiers[1], epsilon)
            self.curve_ = shift_curve(self._with_privileged_shift(confidence, sides), positive, sides)
            self.set_shift(shift)
        if self.shift_ == 0 and self.bias_ < -(epsilon or 0) and not (self.allow_negative or scored):
            message = (
                f"The protected group is ahead (bias {self.bias_:.4f}), so its boundary was not moved. "
                "Protect the other group, or set allow_negative=True."
            )
        elif epsilon is not None and abs(self.bias_) > epsilon + 1e-12:
            message = f"No shift gives a bias within {epsilon:g}. The nearest, {self.bias_:.4g}, was taken."
        elif epsilon is None and abs(self.bias_) > max(_NEAR_ZERO, self._one_row):
            message = (
                f"Many protected rows tie in confidence, so the nearest bias to zero is {self.bias_:.4f}. "
                "A classifier with finer scores can come nearer."
            )
        elif scored and np.ptp(np.sign(confidence)) > 0 and self._is_constant(confidence, sides):
            message = (
                "The best pair of shifts gives every row the same decision. Allow a larger epsilon, or use a "
                "classifier with finer scores."
            )
        else:
            return self
        warnings.warn(message, FeatWarning, stacklevel=3)
        return self


def _check_epsilon(epsilon: float | None) -> None:
    if epsilon is not None:
        check_number("epsilon", epsilon, 0, np.inf)
