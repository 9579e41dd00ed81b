"""From a row of Python values straight to the engine's numbers, for the rows that need no explaining.

Whatever is odd is left to the table path, which checks it, admits new columns and says what is wrong.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint64_t

from feat_core._bindings.vocabulary cimport Feature, Terms, Vocabulary
from feat_core._common.rows cimport Rows


cdef enum Fit:        # how a row fits the model, from the worst
    ODD
    NEW               # it brings categories to learn
    PARTLY_KNOWN      # something in it was passed over, which learning might not
    KNOWN


cdef enum Use:        # what a row is encoded for
    TO_SCORE
    TO_SHIFT          # needs its group, if that is known
    TO_BOOK           # needs its group to be known
    TO_LEARN


cdef enum Role:
    NUMBER, CATEGORY, IGNORED, UNLEARNED_COLUMN, ODD_NAME
    MARKED_NUMBER     # some numbers stand for a missing value
    DATE


cpdef enum Showing:   # when the review wants to see a row's sensitive values again
    OTHERS_ONLY
    THESE_TOO
    EVERY_ROW
    NEVER


cdef enum:
    N_RECENT = 1024


cdef struct Recent:   # a category, label or group, known by its object's address
    PyObject* value   # owned, so that the address is not reused
    int32_t column
    int32_t code


@cython.final
cdef class Key:
    cdef object name  # the object that was last seen, of those that are equal
    cdef Role role
    cdef Feature feature
    cdef list parts   # a date's features, with None for one that is not learned yet
    cdef int32_t index
    cdef int32_t sensitive  # its place among the sensitive columns, or −1


@cython.final
cdef class RowEncoder:
    cdef Vocabulary vocabulary
    cdef int64_t n_tasks      # how many times the next three were set
    cdef tuple sensitive
    cdef object ignored
    cdef object group_of
    cdef tuple number_types
    cdef dict keys
    cdef list places          # the keys of the last dict: rows tend to repeat them, in order
    cdef int64_t n_features   # when those keys were made
    cdef int32_t n_sweeps     # of the schema, when `recent` was last emptied
    cdef dict group_codes
    cdef Recent recent[N_RECENT]

    # The review warns of slips. It is Python, so it is shown only the rows that may hold news.
    cdef object review
    cdef Showing showing
    cdef set shown_cells
    cdef int64_t until_look   # dicts
    cdef uint64_t lengths     # a bit for each number of keys that it has seen in a dict
    cdef int32_t odd_weights  # in a row

    # The row in hand
    cdef double* numbers
    cdef int32_t* codes
    cdef Use use
    cdef Fit fit
    cdef list sensitive_cells
    cdef list new_categories

    cdef int encode(self, dict x, Rows* rows, Py_ssize_t row, Use use) except -1  # returns a Fit
    cdef bint encode_label(self, y, w, Rows* rows, Py_ssize_t row) except -1      # False if either is odd

    # These take a NEW row's `new_categories`, and mend its codes. An earlier row may have taught some since.
    cdef bint look_up_again(self, list categories, int32_t* codes) except -1      # whether all are known now
    cdef int admit(self, list categories, int32_t* codes) except -1

    # The same a cell at a time, for the rows of a table.
    cdef list keys_of(self, names)  # None if the table lacks a column of the model's
    cdef void start(self, Rows* rows, Py_ssize_t row, Use use) noexcept
    cdef int put(self, Key key, value) except -1
    cdef int finish(self, Rows* rows, Py_ssize_t row, dict x) except -1

    cdef int check_keys(self) except -1
    cdef Key key_of(self, name)
    cdef int put_number(self, Key key, value) except -1
    cdef int put_date(self, Key key, value) except -1
    cdef int put_category(self, Key key, value) except -1
    cdef int pass_over(self, Key key, value) except -1
    cdef bint is_category(self, value) except -1
    cdef bint read_number(self, value, double* number) except -1
    cdef int32_t code_of(self, Terms terms, int32_t column, value) except -2
    cdef bint show_cells(self, cells, dict x) except -1
    cdef int32_t group_code(self, dict x) except -3
    cdef void remember(self, value, int32_t column, int32_t code) noexcept


cdef extern from *:
    """
    /* A number that no other dict has, and that changes with the contents (PEP 509). Python 3.12 deprecated it. */
    #if PY_VERSION_HEX < 0x030C0000
    #define dict_version(x) (((PyDictObject*)(x))->ma_version_tag)
    #else
    #define dict_version(x) 0
    #endif

    /* A dict that has left the cache is otherwise read one miss after another. */
    static inline void fetch_entries(PyObject* x) {
        const char* entries = (const char*)((PyDictObject*)x)->ma_keys;
        Py_ssize_t size = Py_MIN(64 + 24 * PyDict_GET_SIZE(x), 1024);
        for (Py_ssize_t i = 0; i < size; i += 64) __builtin_prefetch(entries + i);
    }
    """
    uint64_t dict_version(dict x) noexcept  # 0 if there is no telling
    void fetch_entries(dict x) noexcept
