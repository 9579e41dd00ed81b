from libc.stdint cimport int32_t

from feat_core._fairness.books cimport Books
from feat_core._saving.archive cimport Archive


cdef int transfer_books(Archive archive, Books* books, int32_t n_numeric) except -1
