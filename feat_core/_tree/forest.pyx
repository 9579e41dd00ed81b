from feat_core._common.thread_pool cimport crew_run
from feat_core._leaves.scores cimport best_class
from feat_core._tree.alternates cimport new_root
from feat_core._tree.nodes cimport NO_NODE, free_subtree


cdef struct Step:
    Tree* trees
    int32_t n_trees
    const Job* job
    double* votes
    int32_t* choices


cdef void run_trees(void* task, int32_t share, int32_t n_shares) noexcept nogil:
    """A thread has the same trees at every step, so they stay in its cache."""
    cdef const Step* step = <const Step*>task
    cdef const Job* job = step.job
    cdef Py_ssize_t size = <Py_ssize_t>job.n_rows * step.trees.schema.n_classes, n_trees = step.n_trees, i
    cdef double* votes
    for i in range(share * n_trees // n_shares, (share + 1) * n_trees // n_shares):
        votes = NULL if job.to_predict == NULL else step.votes + (i + 1) * size
        step.trees[i].kernel.run(step.trees + i, job, step.choices + i * job.n_rows, votes)


cdef void count_votes(void* task, int32_t share, int32_t n_shares) noexcept nogil:
    cdef const Step* step = <const Step*>task
    cdef Py_ssize_t n_rows = step.job.n_rows, n_classes = step.trees.schema.n_classes, i, tree
    cdef Py_ssize_t first = share * n_rows // n_shares, end = (share + 1) * n_rows // n_shares
    cdef double* votes = step.votes
    for i in range(first * n_classes, end * n_classes):
        votes[i] = 0
    for tree in range(1, step.n_trees + 1):  # in one order, so that threads cannot change the rounding
        for i in range(first * n_classes, end * n_classes):
            votes[i] += votes[tree * n_rows * n_classes + i]
    for i in range(first * n_classes, end * n_classes):
        votes[i] /= step.n_trees
    for i in range(first, end):
        step.job.predictions[i] = best_class(votes + i * n_classes, n_classes)


cdef void run_forest(
    Tree* trees, int32_t n_trees, Crew* crew, const Job* job, double* votes, int32_t* choices
) noexcept nogil:
    cdef Step step = Step(trees, n_trees, job, votes, choices)
    crew_run(crew, run_trees, &step)
    if job.to_predict != NULL:
        crew_run(crew, count_votes, &step)


cdef void average_votes(Tree* trees, int32_t n_trees, const Job* job, double* votes) noexcept nogil:
    cdef Step step = Step(trees, n_trees, job, votes, NULL)
    count_votes(&step, 0, 1)


cdef void start_again(Tree* tree) noexcept nogil:
    cdef int32_t root = new_root(tree)
    if root != NO_NODE:
        free_subtree(tree, tree.root)
        tree.root, tree.n_nodes = root, 1
