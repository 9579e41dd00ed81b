"""Every decision stump of a table, scored at once."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float64]


class Stumps:
    """The tests `X[:, feature] > threshold` between each column's distinct values.

    The columns are sorted once. A round of boosting is then one sparse product and one running sum.
    The first test has a threshold of minus infinity, and gives the two constant stumps.
    """

    def __init__(self, X: Floats) -> None:
        members = [np.arange(len(X))]
        sizes, thresholds = [np.array([len(X)])], [np.array([-np.inf])]
        for column in np.ascontiguousarray(X.T):
            # Rows at the minimum pass no test. In a one-hot column that is nearly all of them.
            least = column.min()
            rows = np.flatnonzero(column > least)
            rows = rows[np.argsort(column[rows], kind="stable")]
            upper, counts = np.unique(column[rows], return_counts=True)
            lower = np.append(least, upper)[:-1]
            middle = lower / 2 + upper / 2
            members.append(rows)
            sizes.append(counts)
            thresholds.append(np.where(middle < upper, middle, lower))  # adjacent floats have no middle
        per_column = [len(part) for part in thresholds]
        self.threshold = np.concatenate(thresholds)
        self.feature = np.repeat(np.append(0, np.arange(X.shape[1])), per_column)
        self._column_end = np.repeat(np.cumsum(per_column), per_column)
        rows, starts = np.concatenate(members), np.append(0, np.concatenate(sizes).cumsum())
        self._rows_by_value = sparse.csr_array((np.ones(len(rows)), rows, starts), (len(starts) - 1, len(X)))

    def passing(self, per_row: Floats) -> Floats:
        """For each test, the sum of `per_row` over the rows that pass it."""
        running = np.append(0, (self._rows_by_value @ per_row).cumsum())
        return running[self._column_end] - running[:-1]
