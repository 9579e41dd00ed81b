from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, qsort
from libc.string cimport memcpy, memset

from feat_core._common.memory cimport Account, allocate, reserve
from feat_core._common.rows cimport Job, Row, Rows, learning_job, read_row, rows_from, rows_new
from feat_core._common.schema cimport Schema, n_feature_ids
from feat_core._common.settings cimport MASSAGING, Settings
from feat_core._leaves.densities cimport refresh_densities
from feat_core._leaves.naive_bayes cimport bayes_scores
from feat_core._leaves.scores cimport best_class
from feat_core._leaves.statistics cimport Purpose, Statistics, statistics_add, statistics_fit
from feat_core._mixture.experts cimport experts_reset
from feat_core._mixture.step cimport run_mixture
from feat_core._tree.forest cimport start_again
from feat_core._tree.rebinning cimport assign_slots


cdef struct Tally:  # of one group's rows in the chunk
    int64_t n
    int64_t positive


cdef struct Candidate:
    double merit    # the highest are relabelled
    int32_t row
    int32_t label   # what it would become


cdef void copy_row(const Rows* source, Py_ssize_t i, Rows* target, Py_ssize_t j, size_t n_numeric) noexcept nogil:
    """The target's layout is the same, or newer."""
    memcpy(target.numbers + j * target.n_numbers, source.numbers + i * source.n_numbers, n_numeric * sizeof(double))
    memcpy(target.codes + j * target.n_codes, source.codes + i * source.n_codes, source.n_codes * sizeof(int32_t))
    target.labels[j], target.groups[j], target.weights[j] = source.labels[i], source.groups[i], source.weights[i]


cdef bint reserve_held(Held* held, const Schema* schema, int64_t n_rows) noexcept nogil:
    cdef int32_t n_features = schema.n_numeric + schema.n_categorical, i
    cdef int32_t capacity = held.capacity if n_rows <= held.capacity else max(n_rows, 2 * held.capacity)
    cdef Rows rows
    if capacity == held.capacity and n_features == held.n_features:
        return True
    if not rows_new(&rows, schema, capacity):
        return False
    for i in range(held.n_rows):
        copy_row(&held.rows, i, &rows, i, held.n_features - held.rows.n_codes)
    free(held.rows.numbers)
    held.rows, held.capacity, held.n_features = rows, capacity, n_features
    return True


cdef bint hide_feature(Held* held, int32_t feature_id) noexcept nogil:
    if not reserve(&held.hidden, &held.hidden_capacity, feature_id + 1, 1):
        return False
    held.hidden[feature_id] = True
    return True


cdef void hold_rows(Held* held, const Rows* rows, int32_t n_rows) noexcept nogil:
    cdef int32_t i
    for i in range(n_rows):
        if rows.weights[i] > 0:
            copy_row(rows, i, &held.rows, held.n_rows, rows.n_numbers)
            held.n_rows += 1


cdef void held_free(Held* held) noexcept nogil:
    free(held.rows.numbers)
    free(held.hidden)


cdef int32_t predict(Tree* trees, Experts* experts, Rows rows, double* votes) noexcept nogil:
    """The first of the rows. `votes` holds two values a class."""
    cdef int32_t n_classes = trees.schema.n_classes, i, label = 0
    cdef Job job = learning_job(NULL, 1)
    cdef Row row
    if trees.schema.mixture:
        job.to_predict, job.predictions = &rows, &label
        trees.account.failed |= not run_mixture(experts, trees, NULL, &job, NULL)
        return label
    read_row(&rows, 0, -1, &row)
    if trees.settings.n_trees == 1:
        return trees.kernel.predict(trees, trees.root, &row, NULL)
    memset(votes, 0, n_classes * sizeof(double))
    for i in range(trees.settings.n_trees):
        trees.kernel.predict(trees + i, trees[i].root, &row, votes + n_classes)
        for label in range(n_classes):
            votes[label] += votes[n_classes + label]
    return best_class(votes, n_classes)


cdef void count_by_group(const Held* held, Tree* trees, Experts* experts, double* votes, Tally* tallies) noexcept nogil:
    """Counts positive predictions if there is room for `votes`, and otherwise positive labels."""
    cdef int32_t positive = trees.schema.positive, i, group, label
    memset(tallies, 0, trees.schema.n_groups * sizeof(Tally))
    for i in range(held.n_rows):
        group = held.rows.groups[i]
        if group >= 0:
            label = held.rows.labels[i] if votes == NULL else predict(trees, experts, rows_from(&held.rows, i), votes)
            tallies[group].n += 1
            tallies[group].positive += label == positive


cdef double widest_gap(const Tally* tallies, int32_t n_groups, int32_t* ahead, int32_t* behind) noexcept nogil:
    cdef double highest = -INFINITY, lowest = INFINITY, rate
    cdef int32_t group
    for group in range(n_groups):
        if tallies[group].n > 0:
            rate = <double>tallies[group].positive / tallies[group].n
            if rate > highest:
                highest, ahead[0] = rate, group
            if rate < lowest:
                lowest, behind[0] = rate, group
    return highest - lowest


cdef void reweight(Held* held, const Schema* schema, const Tally* tallies) noexcept nogil:
    cdef double n = 0, n_positive = 0, n_label, n_both
    cdef const Tally* tally
    cdef bint positive
    cdef int32_t i
    for i in range(schema.n_groups):
        n, n_positive = n + tallies[i].n, n_positive + tallies[i].positive
    for i in range(held.n_rows):
        if held.rows.groups[i] >= 0:
            tally, positive = tallies + held.rows.groups[i], held.rows.labels[i] == schema.positive
            n_label = n_positive if positive else n - n_positive
            n_both = tally.positive if positive else tally.n - tally.positive
            held.rows.weights[i] *= tally.n * n_label / (n * n_both)


cdef Statistics* fit_ranker(Held* held, Tree* tree) noexcept nogil:
    """Naive Bayes on the chunk alone, without the sensitive columns."""
    cdef Account uncharged = Account(0, False)
    cdef Statistics* ranker = NULL
    cdef Statistics* everything = statistics_fit(&uncharged, NULL, tree.schema, Purpose(False, True), NULL)
    cdef Row row
    cdef int32_t i
    if everything != NULL and reserve(&held.hidden, &held.hidden_capacity, n_feature_ids(tree.schema), 1):
        ranker = statistics_fit(&uncharged, everything, tree.schema, Purpose(False, True), held.hidden)
    free(everything)
    for i in range(held.n_rows if ranker != NULL else 0):
        read_row(&held.rows, i, -1, &row)
        statistics_add(ranker, &row, row.weight, tree.work)
    if ranker != NULL:
        refresh_densities(ranker, False)
    return ranker


cdef int by_merit(const void* first, const void* second) noexcept nogil:
    cdef const Candidate* a = <const Candidate*>first
    cdef const Candidate* b = <const Candidate*>second
    if a.merit != b.merit:
        return -1 if a.merit > b.merit else 1
    return a.row - b.row


cdef void relabel(
    Held* held, Tree* tree, Statistics* ranker, int32_t group, bint promote, int64_t count,
    Candidate* candidates,
) noexcept nogil:
    """Promotes the group's best-ranked negatives, or demotes its worst-ranked positives."""
    cdef int32_t positive = tree.schema.positive, n_candidates = 0, rival, i
    cdef double* scores = tree.scores
    cdef double own
    cdef Row row
    for i in range(held.n_rows):
        if held.rows.groups[i] == group and (held.rows.labels[i] != positive) == promote:
            read_row(&held.rows, i, positive, &row)
            bayes_scores(ranker, tree.schema, ranker.totals, &row, scores, tree.work)
            own, scores[positive] = scores[positive], -INFINITY
            rival = best_class(scores, tree.schema.n_classes)
            if promote:
                candidates[n_candidates] = Candidate(own - scores[rival], i, positive)
            else:
                candidates[n_candidates] = Candidate(scores[rival] - own, i, rival)
            n_candidates += 1
    qsort(candidates, n_candidates, sizeof(Candidate), by_merit)
    for i in range(min(count, n_candidates)):
        held.rows.labels[candidates[i].row] = candidates[i].label


cdef void massage(Held* held, Tree* tree, const Tally* tallies, Candidate* candidates) noexcept nogil:
    cdef int32_t ahead = 0, behind = 0
    if not widest_gap(tallies, tree.schema.n_groups, &ahead, &behind) > 0:
        return
    cdef int64_t n = tallies[ahead].n + tallies[behind].n
    cdef int64_t excess = tallies[ahead].positive * tallies[behind].n - tallies[behind].positive * tallies[ahead].n
    cdef Statistics* ranker = fit_ranker(held, tree)
    if ranker == NULL:
        tree.account.failed = True
        return
    relabel(held, tree, ranker, behind, True, (excess + n - 1) // n, candidates)
    relabel(held, tree, ranker, ahead, False, (excess + n - 1) // n, candidates)
    free(ranker)


cdef bint correct(Held* held, Tree* trees, Experts* experts) noexcept nogil:
    """Returns whether the predictions on the chunk discriminate enough to call for a correction."""
    cdef const Schema* schema = trees.schema
    cdef Account uncharged = Account(0, False)
    cdef int32_t ahead, behind
    cdef bint due = False
    cdef Tally* tallies = <Tally*>allocate(&uncharged, schema.n_groups * sizeof(Tally))
    cdef double* votes = <double*>allocate(&uncharged, 2 * schema.n_classes * sizeof(double))
    cdef Candidate* candidates = <Candidate*>allocate(&uncharged, held.n_rows * sizeof(Candidate))
    trees.account.failed |= uncharged.failed
    if not uncharged.failed:
        count_by_group(held, trees, experts, votes, tallies)
        due = widest_gap(tallies, schema.n_groups, &ahead, &behind) > trees.settings.epsilon
    if due:
        count_by_group(held, trees, experts, NULL, tallies)
        if trees.settings.correction == MASSAGING:
            massage(held, trees, tallies, candidates)
        else:
            reweight(held, schema, tallies)
    free(tallies)
    free(votes)
    free(candidates)
    return due


cdef void correct_and_learn(Held* held, Tree* trees, Experts* experts) noexcept nogil:
    cdef const Settings* settings = trees.settings
    cdef Job job = learning_job(&held.rows, held.n_rows)
    cdef bint untrained = trees.n_rows == 0  # it cannot discriminate yet, so it would otherwise never start
    cdef int32_t i
    if trees.schema.logistic:
        assign_slots(trees.schema, &held.rows, held.n_rows, NULL)
    cdef bint corrected = correct(held, trees, experts)
    if corrected or untrained or settings.learn_uncorrected:
        for i in range(settings.n_trees):
            if corrected and settings.reset_at_correction:
                start_again(trees + i)
            if not trees.schema.mixture:
                trees.kernel.run(trees + i, &job, NULL, NULL)
        if trees.schema.mixture:
            if corrected and settings.reset_at_correction:
                experts_reset(experts)
            trees.account.failed |= not run_mixture(experts, trees, NULL, &job, NULL)
    held.n_rows = 0
