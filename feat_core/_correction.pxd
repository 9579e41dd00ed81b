"""FEI (Iosifidis, Tran and Ntoutsi 2019): a chunk is massaged or reweighted before it is learned."""

from feat_core._held cimport Held
from feat_core._nodes cimport Tree

cdef void correct_and_learn(Held* held, Tree* trees) noexcept nogil
