from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from feat_core._bindings.array_rows cimport Source
from feat_core._bindings.engine cimport Engine
from feat_core._bindings.vocabulary cimport Vocabulary
from feat_core._common.lookahead cimport Lookahead
from feat_core._common.memory cimport require
from feat_core._common.rows cimport Job
from feat_core._common.thread_pool cimport Crew, crew_start, crew_stop
from feat_core._model cimport (
    Chunk, fit_chunk, longest_step, model_bytes, model_counters, model_nodes, model_step, take_failure
)
from feat_core._tree.nodes cimport Counters

TRACE_FIELDS = ("nodes", "bytes", "alarms", "started", "promoted", "pruned", "seconds")

cdef Py_ssize_t LEAST_ROWS_FOR_THREADS = 256  # fewer are done sooner than a thread starts
cdef double SECONDS_BETWEEN_SIGNALS = 0.1  # taking the GIL can wait on another thread, so it is rare


cdef struct Run:
    Model* model
    Plan plan
    int64_t delay          # row i is learned right after row i + delay is predicted
    int32_t* predictions   # these have an entry for each row of the source. All but two may be NULL
    int8_t* granted
    double* scores
    double* probabilities
    double* parity_scores  # what parity compared
    double* thresholds
    Chunk to_predict
    Chunk to_learn
    int64_t stride         # rows to try next. It is short while new values keep cutting chunks
    Lookahead ahead


cdef Plan plan_for(const Model* model, int recording, bint predicts, bint learns, bint issues) noexcept nogil:
    """`issues`: the predictions are decisions that are acted on, not a look at the model."""
    if recording == WITHOUT_PARITY:
        return Plan(predicts, learns, False, False, False, False)
    if recording == AT_LEARNING:
        return Plan(predicts or learns, learns, True, False, learns, False)
    return Plan(predicts, learns, True, issues, learns, True)


cdef int step_rows(
    Model* model, Rows* rows, int32_t count, Plan plan, bint wants_probabilities, int32_t* predictions, int8_t* granted
) except -1 nogil:
    cdef Rows* to_predict = rows if plan.predicts else NULL
    cdef Rows* to_learn = rows if plan.learns else NULL
    cdef Job job = Job(
        to_predict, to_learn, count, wants_probabilities, predictions, granted, granted, plan.shifts,
        plan.record_predicted, plan.record_learned, plan.awaits_labels, NULL,
    )
    require(model_step(model, &job))
    return follow_learning(model) if plan.learns else 0


cdef inline int follow_learning(Model* model) except -1 nogil:
    """Tells the vocabulary what the step has made due."""
    cdef int32_t i
    if model.schema.next_sweep and model.n_rows >= model.schema.next_sweep:
        with gil:
            (<Vocabulary>model.vocabulary).sweep()
    for i in range(model.settings.n_trees):
        if model.trees[i].wide_split:
            with gil:
                (<Vocabulary>model.vocabulary).note_wide_split(model.trees[i].wide_split - 1)
            model.trees[i].wide_split = 0
    return 0


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef int step(Run* run, Rows* to_predict, Rows* to_learn, int64_t row, int32_t count) except -1 nogil:
    cdef Py_ssize_t n_classes = run.model.schema.n_classes, label, i
    cdef Lookahead* ahead = &run.ahead if run.model.settings.n_trees == 1 else NULL  # threads would share it
    cdef Job job = Job(
        to_predict, to_learn, count, run.scores != NULL or run.probabilities != NULL, run.predictions + row,
        run.granted + row, run.granted + max(row - run.delay, 0), run.plan.shifts, run.plan.record_predicted,
        run.plan.record_learned, run.plan.awaits_labels, ahead,
    )
    require(model_step(run.model, &job))
    if to_predict != NULL and run.probabilities != NULL and n_classes > 0:
        memcpy(run.probabilities + row * n_classes, run.model.votes, count * n_classes * sizeof(double))
    if to_predict != NULL and run.thresholds != NULL:
        memcpy(run.parity_scores + row, run.model.books.scores, count * sizeof(double))
        memcpy(run.thresholds + row, run.model.books.thresholds, count * sizeof(double))
    if to_predict != NULL and run.scores != NULL:
        for i in range(count):
            label = run.model.schema.positive
            if n_classes == 0:
                run.scores[row + i] = NAN
            else:
                run.scores[row + i] = run.model.votes[i * n_classes + label] if label >= 0 else 0
    if to_learn != NULL:
        follow_learning(run.model)
        require(not take_failure(run.model))
    return 0


cdef int step_new_row(Run* run, Source source, int64_t row, bint learning) except -1 nogil:
    """The row is predicted before the model hears of anything in it, as it would be one call at a time."""
    if run.plan.record_predicted:
        with gil:
            source.admit_group(row)
    if run.plan.predicts:
        require(fit_chunk(run.model, &run.to_predict, source.n_rows))
        source.gather(&run.to_predict.rows, row, 1, False, False)
        step(run, &run.to_predict.rows, NULL, row, 1)
    if learning:
        with gil:
            source.admit(row - run.delay)
        require(fit_chunk(run.model, &run.to_learn, source.n_rows))
        if source.gather(&run.to_learn.rows, row - run.delay, 1, True, False) == 1:
            step(run, NULL, &run.to_learn.rows, row, 1)
    return 0


cdef int64_t step_chunk(Run* run, Source source, int64_t row, int64_t stop) except -1 nogil:
    """Returns how many rows it dealt with."""
    cdef bint learning = run.plan.learns and row >= run.delay, recording = run.plan.record_predicted
    cdef bint apart = run.plan.predicts and (run.delay > 0 or not learning)
    cdef int64_t count = min(stop - row, run.stride, longest_step(run.model)), n_plain
    cdef Rows* to_predict = NULL
    cdef Rows* to_learn = NULL
    if run.plan.learns and not learning:
        count = min(count, run.delay - row)
    n_plain = count
    if learning:
        require(fit_chunk(run.model, &run.to_learn, source.n_rows))
        to_learn = &run.to_learn.rows
        to_predict = to_learn if run.plan.predicts else NULL
        count = min(count, run.to_learn.capacity)
        n_plain = source.gather(to_learn, row - run.delay, count, True, recording and not apart)
    if apart:
        require(fit_chunk(run.model, &run.to_predict, source.n_rows))
        to_predict = &run.to_predict.rows
        count = min(count, run.to_predict.capacity)
        n_plain = source.gather(to_predict, row, min(n_plain, count), False, recording)
    if n_plain == count:
        source.expect(&run.ahead, row + count, min(count, source.n_rows - row - count))
    if n_plain > 0:
        step(run, to_predict, to_learn, row, n_plain)
    if n_plain == count:
        run.stride = min(2 * run.stride, 1 << 20)
        return count
    step_new_row(run, source, row + n_plain, learning)
    run.stride = 2 * n_plain + 8
    return n_plain + 1


cdef void write_trace(const Model* model, double seconds, double* trace) noexcept nogil:
    cdef Counters counters = model_counters(model)
    trace[0], trace[1], trace[6] = model_nodes(model), model_bytes(model), seconds
    trace[2], trace[3], trace[4], trace[5] = counters.alarms, counters.started, counters.promoted, counters.pruned


cdef int run_marked(
    Run* run, Source source, int64_t row, const int64_t* marks, Py_ssize_t n_marks, double* trace
) except -1 nogil:
    cdef double started = now(), checked = started
    cdef int64_t stop
    cdef Py_ssize_t mark, n_chunks = 0
    cdef int32_t n_sweeps = run.model.schema.n_sweeps
    for mark in range(n_marks + 1):
        stop = min(marks[mark], source.n_rows) if mark < n_marks else source.n_rows
        while row < stop:
            row += step_chunk(run, source, row, stop)
            if run.model.schema.n_sweeps != n_sweeps:
                n_sweeps = run.model.schema.n_sweeps
                with gil:
                    source.follow_sweep()
            n_chunks += run.model.settings.n_trees
            if n_chunks >= 8:
                n_chunks = 0
                if now() - checked > SECONDS_BETWEEN_SIGNALS:
                    with gil:
                        PyErr_CheckSignals()
                    checked = now()
        if mark < n_marks:
            write_trace(run.model, now() - started, trace + 7 * mark)
    return 0


def run(
    Engine engine not None,
    Source source not None,
    int32_t[::1] predictions not None,
    int8_t[::1] granted not None,
    *,
    int recording,
    bint predicts,
    bint learns,
    bint issues=False,
    int64_t start=0,
    int64_t delay=0,
    double[::1] scores=None,
    double[::1] probabilities=None,
    double[:, ::1] compared=None,
    const int64_t[::1] marks=None,
    double[::1] trace=None,
):
    """Predicts the rows from `start` on, learns them `delay` rows later, or both.

    `compared` gets two rows: the scores that parity compared, and the thresholds that it compared them with.
    """
    cdef Run state
    cdef Py_ssize_t n_rows = source.n_rows, n_marks = 0 if marks is None else marks.shape[0]
    if (
        min(predictions.shape[0], granted.shape[0], n_rows if scores is None else scores.shape[0]) < n_rows
        or (probabilities is not None and probabilities.shape[0] < n_rows * engine.model.schema.n_classes)
        or (compared is not None and not has_thresholds(&engine.model, recording))
        or (compared is not None and (compared.shape[0] != 2 or compared.shape[1] < n_rows))
        or (n_marks > 0 and trace.shape[0] < 7 * n_marks)
        or (learns and (source.labels.codes == NULL or probabilities is not None))
        or min(start, delay) < 0
    ):
        raise ValueError("The arrays do not fit the rows.")
    memset(&state, 0, sizeof(Run))
    state.model, state.delay = &engine.model, delay
    state.plan = plan_for(state.model, recording, predicts, learns, issues)
    state.predictions, state.granted, state.stride = &predictions[0], &granted[0], 64
    state.scores = NULL if scores is None else &scores[0]
    state.probabilities = NULL if probabilities is None else &probabilities[0]
    if compared is not None:
        state.parity_scores, state.thresholds = &compared[0, 0], &compared[1, 0]
    cdef const int64_t* first_mark = &marks[0] if n_marks else NULL
    cdef double* first_trace = &trace[0] if n_marks else NULL
    cdef Crew* outer_crew = state.model.crew  # a signal handler may call the model from inside a batch
    cdef int32_t n_threads = min(state.model.n_threads, state.model.settings.n_trees)
    state.model.crew = crew_start(n_threads if n_rows >= LEAST_ROWS_FOR_THREADS else 1)
    try:
        with nogil:
            run_marked(&state, source, start, first_mark, n_marks, first_trace)
    finally:
        crew_stop(state.model.crew)
        state.model.crew = outer_crew
        free(state.to_predict.block)
        free(state.to_learn.block)
