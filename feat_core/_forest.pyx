from feat_core._scores cimport best_class


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_join(pthread_t, void**)

cdef enum:
    MAX_THREADS = 64
    MIN_ROWS_FOR_THREADS = 64  # fewer are done sooner than a thread starts


cdef struct Share:  # one thread's trees. They are the same at every step, so they stay in its cache
    Tree* trees
    Py_ssize_t first
    Py_ssize_t end
    const Job* job
    double* votes
    int32_t* choices
    pthread_t thread
    bint started


cdef void* run_share(void* argument) noexcept nogil:
    cdef Share* share = <Share*>argument
    cdef const Job* job = share.job
    cdef Py_ssize_t size = <Py_ssize_t>job.n_rows * share.trees.schema.n_classes, i
    cdef double* votes
    for i in range(share.first, share.end):
        votes = NULL if job.asked == NULL else share.votes + (i + 1) * size
        share.trees[i].kernel.run(share.trees + i, job, share.choices + i * job.n_rows, votes)
    return NULL


cdef void run_forest(
    Tree* trees, int32_t n_trees, int32_t n_threads, const Job* job, double* votes, int32_t* choices
) noexcept nogil:
    cdef Py_ssize_t n_classes = trees.schema.n_classes, size = job.n_rows * n_classes, i, tree
    cdef Py_ssize_t n_shares = min(n_threads, n_trees, <int32_t>MAX_THREADS)
    cdef Share shares[MAX_THREADS]
    cdef Share* share
    if job.n_rows < MIN_ROWS_FOR_THREADS or n_shares < 1:
        n_shares = 1
    for i in range(n_shares):
        share = shares + i
        share.trees, share.job, share.votes, share.choices = trees, job, votes, choices
        share.first, share.end = i * n_trees // n_shares, (i + 1) * n_trees // n_shares
        share.started = i > 0 and pthread_create(&share.thread, NULL, run_share, share) == 0
    for i in range(n_shares):
        if shares[i].started:
            pthread_join(shares[i].thread, NULL)
        else:
            run_share(shares + i)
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
