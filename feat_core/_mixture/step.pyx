from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from feat_core._common.grid cimport Reading
from feat_core._common.memory cimport reserve
from feat_core._common.rows cimport Rows, learning_job, rows_from
from feat_core._common.schema cimport Schema
from feat_core._common.simd cimport scalar_log
from feat_core._common.thread_pool cimport MAX_THREADS, crew_run
from feat_core._leaves.bayesian cimport SURE_ODDS
from feat_core._mixture.experts cimport opinion_size


cdef extern from * nogil:
    int RELAXED "__ATOMIC_RELAXED"
    int32_t fetch_add "__atomic_fetch_add"(int32_t*, int32_t, int)

cdef double MOST_WORTH = 1024
cdef uint32_t GOLDEN = 0x9E3779B9U  # its multiples fall evenly, and keep in step with no pattern in the rows
cdef Py_ssize_t EXPERTS_COST = 3    # in trees
cdef float SURE[4096]               # `Reading.sure`, by the first bits of a draw


cdef struct Task:
    Experts* experts
    Tree* trees
    Job job  # whose rows are all predicted
    int32_t n_taken[MAX_THREADS]  # the trees that each pair of threads has begun


cdef void weigh_rows(Experts* experts, const Rows* rows, Py_ssize_t n_rows) noexcept nogil:
    """The experts take weights as relative, so that survey weights in the thousands do not make them overconfident."""
    cdef double total = experts.total_weight, weight, worth
    cdef int64_t n_weighed = experts.n_weighed
    cdef Reading* reading
    cdef Py_ssize_t i
    for i in range(n_rows):
        weight, reading = rows.weights[i], <Reading*>(rows.slots + i * rows.n_slots)
        if weight > 0:
            total, n_weighed = total + weight, n_weighed + 1
            worth = min(max(weight * n_weighed / total, 1e-6), MOST_WORTH)
            reading.worth, reading.draw = worth, <uint32_t>n_weighed * GOLDEN
            reading.sure = SURE[reading.draw >> 20]
    experts.total_weight, experts.n_weighed = total, n_weighed


cdef void read_share(void* argument, int32_t share, int32_t n_shares) noexcept nogil:
    cdef const Task* task = <const Task*>argument
    cdef Py_ssize_t n_rows = task.job.n_rows
    task.experts.kernel.read(
        task.trees.schema, task.job.to_predict, share * n_rows // n_shares, (share + 1) * n_rows // n_shares
    )


cdef void ask_share(void* argument, int32_t share, int32_t n_shares) noexcept nogil:
    """The first thread has the experts. Two threads work through their trees from opposite ends until they meet, so
    they finish together, and most trees stay in one cache.
    """
    cdef Task* task = <Task*>argument
    cdef Experts* experts = task.experts
    cdef Py_ssize_t n_rows = task.job.n_rows, cost = experts.n_trees + EXPERTS_COST, pair = share & -2, turn, i
    cdef Py_ssize_t first = max(pair * cost // n_shares - EXPERTS_COST, 0)
    cdef Py_ssize_t end = min(pair + 2, <Py_ssize_t>n_shares) * cost // n_shares - EXPERTS_COST
    cdef Py_ssize_t size = n_rows * task.trees.schema.n_classes
    if share == 0:
        experts.kernel.consult(experts, task.trees.schema, task.job.to_predict, n_rows, task.job.to_learn != NULL)
    for turn in range(end - first):
        if n_shares > 1 and fetch_add(&task.n_taken[pair], 1, RELAXED) >= end - first:
            break
        i = end - 1 - turn if share & 1 else first + turn
        task.trees[i].kernel.run(task.trees + i, &task.job, experts.choices + i * n_rows, experts.votes + i * size)


cdef void run_rows(
    Experts* experts, Tree* trees, Crew* crew, Rows* rows, int32_t n_rows, bint learning, int32_t* predictions,
    double* probabilities,
) noexcept nogil:
    cdef Task task
    task.experts, task.trees, task.job = experts, trees, learning_job(rows if learning else NULL, n_rows)
    task.job.to_predict = rows
    if crew != NULL:
        memset(task.n_taken, 0, sizeof(task.n_taken))
    if learning:
        weigh_rows(experts, rows, n_rows)
    crew_run(crew, read_share, &task)
    crew_run(crew, ask_share, &task)
    experts.kernel.mix(
        experts, trees.schema, rows, n_rows, learning, experts.choices if predictions == NULL else predictions,
        probabilities,
    )


cdef bint reserve_answers(Experts* experts, const Schema* schema, int64_t n_rows) noexcept nogil:
    cdef int64_t n_answers = n_rows * experts.n_trees
    return (
        reserve(&experts.opinions, &experts.opinions_capacity, n_rows * opinion_size(experts.n_outputs), sizeof(double))
        and reserve(&experts.votes, &experts.votes_capacity, n_answers * schema.n_classes, sizeof(double))
        and reserve(&experts.choices, &experts.choices_capacity, n_answers, sizeof(int32_t))
    )


cdef void answer_evenly(
    Py_ssize_t n_classes, Py_ssize_t n_rows, int32_t* predictions, double* probabilities
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_rows):
        predictions[i] = 0
    for i in range(n_rows * n_classes if probabilities != NULL else 0):
        probabilities[i] = 1.0 / n_classes


cdef bint run_mixture(Experts* experts, Tree* trees, Crew* crew, const Job* job, double* probabilities) noexcept nogil:
    cdef Py_ssize_t n_classes = trees.schema.n_classes, i
    cdef Rows row
    if not experts.started:
        if job.to_predict != NULL:
            answer_evenly(n_classes, job.n_rows, job.predictions, probabilities)
    elif not reserve_answers(experts, trees.schema, job.n_rows):
        return False
    elif job.to_predict == NULL:
        if job.to_learn != NULL:
            run_rows(experts, trees, crew, job.to_learn, job.n_rows, True, NULL, NULL)
    elif job.to_learn == NULL or job.to_learn == job.to_predict:
        run_rows(experts, trees, crew, job.to_predict, job.n_rows, job.to_learn != NULL, job.predictions, probabilities)
    else:
        for i in range(job.n_rows):  # the mixer needs every expert's answer to the learned row too
            row = rows_from(job.to_predict, i)
            run_rows(
                experts, trees, NULL, &row, 1, False, job.predictions + i,
                NULL if probabilities == NULL else probabilities + i * n_classes,
            )
            row = rows_from(job.to_learn, i)
            run_rows(experts, trees, NULL, &row, 1, True, NULL, NULL)
    return True


cdef void fill_margins() noexcept nogil:
    cdef Py_ssize_t i
    cdef double margin
    for i in range(4096):
        margin = scalar_log(SURE_ODDS * 4096 / (i + 0.5))
        SURE[i] = margin * margin


fill_margins()
