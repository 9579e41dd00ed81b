from feat_core._scores cimport best_class


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_join(pthread_t, void**)

cdef extern from * nogil:
    int32_t fetch_and_add "__sync_fetch_and_add"(int32_t*, int32_t)

cdef enum:
    MAX_THREADS = 64
    MIN_ROWS_FOR_THREADS = 64  # fewer are done sooner than a thread starts


cdef struct Crew:
    Tree* trees
    int32_t n_trees
    int32_t next_tree
    const Job* job
    double* votes
    Py_ssize_t votes_per_tree
    int32_t* choices


cdef void* take_trees(void* argument) noexcept nogil:
    cdef Crew* crew = <Crew*>argument
    cdef Py_ssize_t i = fetch_and_add(&crew.next_tree, 1)
    cdef double* votes
    while i < crew.n_trees:
        votes = NULL if crew.job.asked == NULL else crew.votes + (i + 1) * crew.votes_per_tree
        crew.trees[i].kernel.run(crew.trees + i, crew.job, crew.choices + i * crew.job.n_rows, votes)
        i = fetch_and_add(&crew.next_tree, 1)
    return NULL


cdef void run_forest(
    Tree* trees, int32_t n_trees, int32_t n_threads, const Job* job, double* votes, int32_t* choices
) noexcept nogil:
    cdef Py_ssize_t n_classes = trees.schema.n_classes, size = job.n_rows * n_classes, i, tree
    cdef Crew crew = Crew(trees, n_trees, 0, job, votes, size, choices)
    cdef pthread_t threads[MAX_THREADS]
    cdef int32_t n_started = 0
    if job.n_rows >= MIN_ROWS_FOR_THREADS:
        for _ in range(min(n_threads, n_trees, <int32_t>MAX_THREADS) - 1):
            n_started += pthread_create(&threads[n_started], NULL, take_trees, &crew) == 0
    take_trees(&crew)
    for i in range(n_started):
        pthread_join(threads[i], NULL)
    if job.asked == NULL:
        return
    for i in range(size):
        votes[i] = 0
    for tree in range(1, n_trees + 1):  # in one order, so that threads cannot change the rounding
        for i in range(size):
            votes[i] += votes[tree * size + i]
    for i in range(size):
        votes[i] /= n_trees
    for i in range(job.n_rows):
        job.predictions[i] = best_class(votes + i * n_classes, n_classes)
