import functools

from libc.math cimport NAN
from libc.stdlib cimport free

from feat_core._bindings.batch_loop cimport has_thresholds, plan_for, step_rows
from feat_core._bindings.dict_rows cimport KNOWN, NEW, ODD, dict_version
from feat_core._common.memory cimport require
from feat_core._model cimport fit_chunk, take_failure

from feat_core._bindings import dict_rows

cdef object UNUSUAL = dict_rows.UNUSUAL, NOTICE = dict_rows.NOTICE


# A Python frame costs a third of a row call. So these two decorate a model's methods, whose bodies are left
# with the odd rows.

def predicting_plain_rows(method):
    def predict_one(self, x, *, details=False):
        if details:
            return method(self, x, details=True)
        label = (<RowCalls?>self._calls).predict(x, False)
        return method(self, x) if label is UNUSUAL else label

    return functools.update_wrapper(predict_one, method)


def learning_plain_rows(method):
    def learn_one(self, x, y, w=1.0):
        outcome = (<RowCalls?>self._calls).learn(x, y, w, -1)
        if outcome is UNUSUAL:
            method(self, x, y, w)
        elif outcome is NOTICE:
            self._core.warn_of_full_dictionaries()

    return functools.update_wrapper(learn_one, method)


cdef class RowCalls:
    def __cinit__(self, RowEncoder encoder not None, Lock lock not None, int64_t review_row, int recording, *_):
        """The row that would be number `review_row` is unusual."""
        self.encoder, self.lock, self.model = encoder, lock, &encoder.vocabulary.engine.model
        self.review_row, self.recording = review_row, recording

    def __dealloc__(self):
        free(self.chunk.block)

    cpdef predict(self, x, bint issues):
        cdef Plan plan
        cdef int32_t label
        self.lock.acquire()
        try:
            plan = plan_for(self.model, self.recording, True, False, issues)
            if self.encode(x, use_for(plan)) == ODD:
                return UNUSUAL
            label = self.predict_encoded(plan, False)
            return self.encoder.vocabulary.classes.values[label] if label >= 0 else None
        finally:
            self.lock.release()

    def record(self, x, bint issues):
        """The decision, its score, its threshold and the row's group."""
        cdef Plan plan
        cdef int32_t label, group
        cdef double score, threshold
        self.lock.acquire()
        try:
            plan = plan_for(self.model, self.recording, True, False, issues)
            if self.encode(x, Use.TO_BOOK) == ODD:
                return UNUSUAL
            label, group = self.predict_encoded(plan, True), self.chunk.rows.groups[0]
            self.write_compared(1, &score, &threshold)
            return (
                self.encoder.vocabulary.classes.values[label] if label >= 0 else None, score, threshold,
                self.encoder.vocabulary.groups.values[group] if group >= 0 else None,
            )
        finally:
            self.lock.release()

    def probabilities(self, x):
        """The caller holds the lock."""
        cdef Plan plan = plan_for(self.model, self.recording, True, False, False)
        cdef Py_ssize_t label
        if self.encode(x, use_for(plan)) == ODD:
            return UNUSUAL
        self.predict_encoded(plan, True)
        classes = self.encoder.vocabulary.classes.values
        return {classes[label]: self.model.votes[label] for label in range(len(classes))}

    cpdef learn(self, x, y, w, int8_t granted):
        cdef Plan plan
        cdef int32_t prediction
        cdef int fit
        self.lock.acquire()
        try:
            plan = plan_for(self.model, self.recording, False, True, False)
            fit = self.encode(x, Use.TO_LEARN) if self.ready and self.model.n_rows + 1 != self.review_row else ODD
            if fit == ODD or not self.encoder.encode_label(y, w, &self.chunk.rows, 0):
                return UNUSUAL
            if fit == NEW:
                self.learn_new_row(&self.chunk.rows, self.encoder.new_categories, plan, &prediction, &granted)
            else:
                step_rows(self.model, &self.chunk.rows, 1, plan, False, &prediction, &granted)
            if take_failure(self.model):
                require(False)
            return NOTICE if self.encoder.vocabulary.notices else None
        finally:
            self.lock.release()

    cdef int encode(self, x, Use use) except -1:
        """A dict that was predicted and is now learned, unchanged, is not walked again."""
        if type(x) is not dict:
            return ODD
        cdef uint64_t version = dict_version(<dict>x)
        cdef int32_t n_features = self.model.schema.n_numeric + self.model.schema.n_categorical
        if self.encoder.n_sweeps != self.model.schema.n_sweeps:
            self.encoder.check_keys()
        if self.chunk.block == NULL or self.chunk.n_features != n_features:
            require(fit_chunk(self.model, &self.chunk, 1))
        elif version == self.version != 0 and self.n_tasks == self.encoder.n_tasks:
            return KNOWN
        self.version = 0
        cdef int fit = self.encoder.encode(<dict>x, &self.chunk.rows, 0, use)
        self.version, self.n_tasks = version if fit == KNOWN else 0, self.encoder.n_tasks
        return fit

    cdef int32_t predict_encoded(self, Plan plan, bint wants_probabilities) except -2:
        cdef int32_t prediction
        cdef int8_t granted = -1
        step_rows(self.model, &self.chunk.rows, 1, plan, wants_probabilities, &prediction, &granted)
        return prediction

    cdef void write_compared(self, Py_ssize_t count, double* scores, double* thresholds) noexcept nogil:
        """Those of the last step, which wanted probabilities."""
        cdef Py_ssize_t n_classes = self.model.schema.n_classes, positive = self.model.schema.positive, i
        for i in range(count):
            if has_thresholds(self.model, self.recording):
                scores[i], thresholds[i] = self.model.books.scores[i], self.model.books.thresholds[i]
            else:
                scores[i] = self.model.votes[i * n_classes + positive] if positive >= 0 else NAN
                thresholds[i] = 0.5 if positive >= 0 and n_classes <= 2 else NAN

    cdef int learn_new_row(
        self, Rows* row, list categories, Plan plan, int32_t* prediction, int8_t* granted
    ) except -1:
        """The row is predicted before the model hears of its categories."""
        cdef Plan first = plan
        if not self.encoder.look_up_again(categories, row.codes):
            if plan.predicts:
                first.learns = plan.predicts = False
                step_rows(self.model, row, 1, first, False, prediction, granted)
            self.encoder.admit(categories, row.codes)
        return step_rows(self.model, row, 1, plan, False, prediction, granted)
