"""Row calls: from a dict straight to the engine.

Each call handles a row of plain values whose columns, label and group the model knows. For anything else
it returns `UNUSUAL` with nothing changed, and the caller sends the row down the batch path, which checks
it, admits what is new and explains what is wrong.
"""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError, PyDict_Next
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check, PyFloat_CheckExact
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_Check
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_Check
from libc.math cimport NAN, fabs, isinf
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free

from feat_core._bindings.batch_loop cimport Plan, plan_for, step_row
from feat_core._bindings.engine cimport Engine
from feat_core._bindings.lock cimport Lock
from feat_core._bindings.vocabulary cimport Feature, Vocabulary
from feat_core._common.memory cimport require, reserve
from feat_core._common.rows cimport Rows, clamped
from feat_core._model cimport Chunk, Model, fit_chunk, take_failure

from feat_core._bindings.vocabulary import name_key

UNUSUAL = object()
NOTICE = object()  # the row was learned, and the vocabulary has something to say

cdef enum:
    REMEMBERED_GROUPS = 4096
    N_RECENT = 2048
    NOT_PLAIN = -2


cdef struct Place:  # the key that was last seen at one position of a row
    PyObject* name
    PyObject* feature
    int32_t index
    bint categorical


cdef struct Recent:  # a category, known by its object's address
    PyObject* value
    PyObject* feature
    int32_t code


cdef inline size_t recent_index(const PyObject* value, int32_t feature) noexcept:
    return ((<uint64_t><size_t>value + feature) * 0x9E3779B97F4A7C15ULL >> 32) % N_RECENT


@cython.final
cdef class RowEncoder:
    cdef Vocabulary vocabulary
    cdef Engine engine
    cdef Lock lock
    cdef Model* model
    cdef Chunk chunk
    cdef Place* places  # rows tend to repeat their keys, in order and as the same objects
    cdef int64_t n_places
    cdef Recent* recent
    cdef list kept      # the objects in `recent`, then the names in `places`, so that no address is reused
    cdef tuple sensitive
    cdef frozenset ignored
    cdef object group_of
    cdef dict group_codes
    cdef tuple number_types
    cdef int64_t review_row
    cdef int recording
    cdef int32_t prediction
    cdef int8_t granted
    cdef list new_categories

    def __cinit__(
        self, Vocabulary vocabulary not None, Lock lock not None, tuple sensitive not None,
        frozenset ignored not None, group_of, tuple number_types not None, int64_t review_row, int recording,
    ):
        """`group_of` maps a row to its group or None. The row that would be number `review_row` is unusual."""
        self.vocabulary, self.engine, self.model = vocabulary, vocabulary.engine, &vocabulary.engine.model
        self.sensitive, self.ignored, self.group_of, self.number_types = sensitive, ignored, group_of, number_types
        self.lock, self.review_row, self.recording = lock, review_row, recording
        self.kept, self.group_codes = [], {}

    def __dealloc__(self):
        free(self.chunk.block)
        free(self.places)
        free(self.recent)

    def predict(self, x, bint issues):
        self.lock.acquire()
        try:
            return self.predict_locked(x, issues)
        finally:
            self.lock.release()

    def learn(self, x, y, w, int8_t granted):
        self.lock.acquire()
        try:
            return self.learn_locked(x, y, w, granted)
        finally:
            self.lock.release()

    cdef predict_locked(self, x, bint issues):
        cdef Plan plan = plan_for(self.model, self.recording, True, False, issues)
        if not self.encode(x, plan):
            return UNUSUAL
        self.step(plan, False)
        return self.vocabulary.classes.values[self.prediction] if self.prediction >= 0 else None

    def probabilities(self, x):
        """The caller holds the lock."""
        cdef Plan plan = plan_for(self.model, self.recording, True, False, False)
        cdef Py_ssize_t label
        if not self.encode(x, plan):
            return UNUSUAL
        self.step(plan, True)
        classes = self.vocabulary.classes.values
        return {classes[label]: self.model.votes[label] for label in range(len(classes))}

    cdef learn_locked(self, x, y, w, int8_t granted):
        cdef Plan plan = plan_for(self.model, self.recording, False, True, False)
        cdef double weight
        if not self.read_number(w, &weight) or not 0 < weight <= 1e12 or self.model.n_rows + 1 == self.review_row:
            return UNUSUAL
        if not (PyUnicode_Check(y) or PyLong_Check(y) or PyFloat_Check(y) or isinstance(y, self.number_types)):
            return UNUSUAL
        cdef int32_t code = self.vocabulary.classes.codes.get(y, 0)
        self.new_categories = None
        if code == 0 or not self.encode(x, plan):
            return UNUSUAL
        self.chunk.rows.labels[0], self.chunk.rows.weights[0], self.granted = code - 1, weight, granted
        if self.new_categories is not None:
            if plan.asks:  # the decision to record is the one made before the model knew them
                self.step(Plan(True, False, True, False, False, False), False)
                plan.asks = False
            for _, feature, value in sorted(self.new_categories):
                self.chunk.rows.codes[(<Feature>feature).index] = self.vocabulary.add_category(feature, value)
        self.step(plan, False)
        require(not take_failure(self.model))
        if self.vocabulary.notices:
            return NOTICE

    cdef int step(self, Plan plan, bint wants_probabilities) except -1:
        return step_row(
            self.model, &self.chunk.rows, plan, wants_probabilities, &self.prediction, &self.granted
        )

    cdef bint encode(self, x, Plan plan) except -1:
        if type(x) is not dict:
            return False
        cdef int32_t group = -1
        if self.sensitive and (plan.teaches or plan.shifts):
            group = self.group_code(x, plan.teaches or plan.record_asked)
        if group == NOT_PLAIN:
            return False
        require(fit_chunk(self.model, &self.chunk, 1))
        cdef Rows* rows = &self.chunk.rows
        cdef Py_ssize_t cursor = 0, i
        cdef PyObject* name
        cdef PyObject* value
        rows.groups[0] = group
        for i in range(rows.n_numbers):
            rows.numbers[i] = NAN
        for i in range(rows.n_codes):
            rows.codes[i] = 0
        i = 0
        while PyDict_Next(x, &cursor, &name, &value):
            if i < self.n_places and self.places[i].name == name:
                if not self.put_quickly(self.places + i, value) and not self.put(i, <object>value, plan.teaches):
                    return False
            elif not self.look_up_and_put(i, <object>name, <object>value, plan.teaches):
                return False
            i += 1
        return True

    cdef bint look_up_and_put(self, Py_ssize_t i, name, value, bint learning) except -1:
        cdef Feature feature = self.vocabulary.features.get(name)
        cdef double number
        if feature is None and not isinstance(name, (str, int)):  # such a key's column is named by its text
            feature = self.vocabulary.features.get(str(name)) if type(name) in (tuple, float) else None
            if feature is None:
                return False
        if feature is None:
            if value is None or name in self.ignored:
                return True
            if PyUnicode_Check(value):
                return not learning or self.vocabulary.full
            return self.read_number(value, &number) and (not learning or self.vocabulary.full or number != number)
        if self.recent == NULL:
            self.recent = <Recent*>calloc(N_RECENT, sizeof(Recent))
        require(self.recent != NULL and reserve(&self.places, &self.n_places, i + 1, sizeof(Place)))
        if len(self.kept) <= N_RECENT + i:
            self.kept += [None] * (N_RECENT + i + 1 - len(self.kept))
        self.places[i] = Place(<PyObject*>name, <PyObject*>feature, feature.index, feature.categorical)
        self.kept[N_RECENT + i] = name
        return self.put(i, value, learning)

    cdef inline bint put_quickly(self, const Place* place, PyObject* value) noexcept:
        cdef const Recent* recent
        if place.categorical:
            recent = self.recent + recent_index(value, place.index)
            if recent.value != value or recent.feature != place.feature:
                return False
            self.chunk.rows.codes[place.index] = recent.code
        elif PyFloat_CheckExact(<object>value) and fabs(PyFloat_AS_DOUBLE(<object>value)) < 1e100:
            self.chunk.rows.numbers[place.index] = PyFloat_AS_DOUBLE(<object>value)
        else:
            return False
        return True

    cdef inline bint put(self, Py_ssize_t i, value, bint learning) except -1:
        cdef Feature feature = <Feature>self.places[i].feature
        cdef double number = 0
        cdef PyObject* code
        cdef size_t at
        if value is None:
            return True
        if not feature.categorical:
            if not self.read_number(value, &number):
                return False
            self.chunk.rows.numbers[feature.index] = clamped(number)
            return True
        if not PyUnicode_Check(value) and not self.read_number(value, &number):
            return False
        code = PyDict_GetItemWithError(feature.codes, value)
        if code != NULL:
            self.chunk.rows.codes[feature.index] = <object>code
            at = recent_index(<PyObject*>value, feature.index)
            self.recent[at] = Recent(<PyObject*>value, <PyObject*>feature, self.chunk.rows.codes[feature.index])
            self.kept[at] = value
        elif learning and not feature.full and number == number:
            if type(value) not in (str, int, bool):
                return False
            self.new_categories = self.new_categories or []
            self.new_categories.append((name_key(feature.name), feature, value))
        return True

    cdef inline bint read_number(self, value, double* number) except -1:
        cdef int overflow = 0
        if PyFloat_Check(value):
            number[0] = PyFloat_AS_DOUBLE(value)
        elif PyLong_Check(value):
            number[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
        elif isinstance(value, self.number_types):
            number[0] = value
        else:
            return False
        return not overflow and not isinf(number[0])

    cdef int32_t group_code(self, dict x, bint must_be_known) except -3:
        if len(self.sensitive) == 1:
            key = x.get(self.sensitive[0])
            complete = key is not None
        else:
            key = tuple([x.get(name) for name in self.sensitive])
            complete = all([part is not None for part in key])
        try:
            code = self.group_codes.get(key)
        except TypeError:
            return NOT_PLAIN
        if code is not None:
            return code
        group = self.group_of(x)
        if group is None or group is UNUSUAL:
            return -1 if group is None else NOT_PLAIN
        code = self.vocabulary.groups.codes.get(group, 0) - 1
        if code < 0:
            return NOT_PLAIN if must_be_known else -1
        if complete and len(self.group_codes) < REMEMBERED_GROUPS:
            self.group_codes[key] = code
        return code
