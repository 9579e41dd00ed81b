from libc.stdint cimport int32_t

from feat_core._common.settings cimport STATISTICAL
from feat_core._fairness.thresholds cimport decide, note_decision, note_label, record


cdef inline void book_rows(
    Books* books, int32_t n_classes, int32_t positive, const double* votes, Job job
) noexcept nogil:
    cdef const int32_t* asked_groups = job.to_predict.groups if job.to_predict != NULL else NULL
    cdef int32_t group, prediction
    cdef Py_ssize_t i
    for i in range(job.n_rows):
        if job.to_predict != NULL:
            group, prediction = asked_groups[i], job.predictions[i]
            if n_classes > 0:
                prediction = decide(books, group, votes + i * n_classes, n_classes, positive, prediction)
            job.predictions[i], job.issued[i] = prediction, (positive >= 0) & (prediction == positive)
            if job.record_asked and group >= 0:
                record(books, group, job.issued[i])
            if job.awaits_labels:
                note_decision(&books.wait)
        if job.record_taught and job.to_learn != NULL and job.to_learn.weights[i] > 0:
            group = job.to_learn.groups[i]
            if books.notion != STATISTICAL and job.returned[i] >= 0:
                note_label(&books.wait)
            if group >= 0 and job.returned[i] >= 0:
                if books.notion == STATISTICAL or job.to_learn.labels[i] == positive:
                    record(books, group, job.returned[i])


cdef void keep_books(Books* books, const Schema* schema, const double* votes, const Job* job) noexcept nogil:
    cdef Books local = books[0]  # stays in registers
    if (
        schema.n_classes == books.n_groups == 2 and schema.positive >= 0
        and books.notion == STATISTICAL and books.tolerance == 0 and not books.one_sided
    ):
        # The defaults, written as constants, get a loop of their own.
        local.n_groups, local.notion, local.tolerance, local.one_sided = 2, STATISTICAL, 0, False
        book_rows(&local, 2, schema.positive & 1, votes, job[0])
    else:
        book_rows(&local, schema.n_classes, schema.positive, votes, job[0])
    books[0] = local
