from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from feat_core._common.floats cimport quad, splat8
from feat_core._common.grid cimport COARSE_CELLS, GRID_CELLS, blocks_of
from feat_core._common.memory cimport allocate, enlarge, release, reserve
from feat_core._leaves.bayesian cimport outputs_for, prior_unit
from feat_core._mixture.priors cimport (
    BIAS_PRIOR, CATEGORY_PRIOR, CHANGE_PRIOR, COARSE_PRIOR, EXACT_PRIOR, FAST_COARSE_PRIOR, FINE_PRIOR,
    HISTORY_PRIOR, LINEAR_PRIOR
)


cdef struct Outputs:  # how the outputs of the old layout move to the new
    Py_ssize_t old_room
    Py_ssize_t room
    Py_ssize_t n_kept
    Py_ssize_t first  # a lone output belonged to the second class


cdef int32_t room_for(int32_t count) noexcept nogil:
    """At most a quarter more, so that growth seldom copies."""
    cdef int32_t step = 1
    while 8 * step < count:
        step *= 2
    return (count + step - 1) & -step


cdef int64_t experts_bytes(const Schema* schema, int64_t new_slots) noexcept nogil:
    cdef int64_t room = room_for(outputs_for(schema.n_classes)), n_blocks = blocks_of(schema.n_numeric + 1)
    cdef int64_t n_cells = (schema.n_slots + new_slots) * 5 // 4 + 1 + HISTORY_CELLS
    cdef int64_t each_output = n_cells * sizeof(f32x4) + n_blocks * (sizeof(Lines) + sizeof(f32x8)) + sizeof(double)
    return room * each_output + n_blocks * (sizeof(Motion) + 8 * sizeof(NumberTerms))


cdef inline size_t table_bytes(Py_ssize_t n_cells, Py_ssize_t room) noexcept nogil:
    return n_cells * room * sizeof(f32x4)


cdef bint copy_table(
    Experts* new, Table* table, const Table* old, int32_t n_cells, Outputs outputs, float steady, float fast
) noexcept nogil:
    """`old` may be empty, or be `table`. `steady` is the first prior of a table that is new."""
    cdef Table found = old[0]
    cdef Py_ssize_t cell, i
    cdef f32x4* cells = <f32x4*>allocate(&new.account, table_bytes(n_cells, outputs.room))
    if cells == NULL:
        return False
    table[0] = Table(cells, n_cells, found.prior if found.n_cells else Prior(steady, steady))
    for i in range(n_cells * outputs.room):
        cells[i] = quad(0, 0, table.prior.variance, fast * new.recent)
    for cell in range(found.n_cells):
        memcpy(
            cell_at(table, cell, outputs.room) + outputs.first, cell_at(&found, cell, outputs.old_room),
            outputs.n_kept * sizeof(f32x4),
        )
    if table == old:
        release(&new.account, found.cells, table_bytes(found.n_cells, outputs.room))
    return True


cdef bint grow_table(Experts* experts, Table* table, int32_t n_cells, float steady, float fast) noexcept nogil:
    cdef Outputs same = Outputs(experts.output_room, experts.output_room, experts.output_room, 0)
    return table.n_cells >= n_cells or copy_table(experts, table, table, n_cells, same, steady, fast)


cdef bint add_exact_values(Experts* experts, int32_t feature, int32_t n_cells) noexcept nogil:
    cdef NumberTerms* terms = experts.numbers + feature
    cdef uint32_t* keys = <uint32_t*>allocate(&experts.account, n_cells * sizeof(uint32_t))
    if keys == NULL or not grow_table(experts, &terms.exact, n_cells, EXACT_PRIOR * experts.unit, 0):
        release(&experts.account, keys, n_cells * sizeof(uint32_t))
        return False
    terms.keys = keys
    return True


cdef void forget_category(Experts* experts, int32_t feature, int32_t code) noexcept nogil:
    cdef Table* table = experts.categories + feature
    cdef Py_ssize_t output
    for output in range(experts.output_room if feature < experts.n_categorical and code < table.n_cells else 0):
        cell_at(table, code, experts.output_room)[output] = quad(
            0, 0, table.prior.variance, CATEGORY_PRIOR * experts.unit * experts.recent
        )


cdef inline size_t dense_bytes(Py_ssize_t n_numeric, Py_ssize_t room) noexcept nogil:
    return blocks_of(n_numeric) * (sizeof(Motion) + room * (sizeof(Lines) + sizeof(f32x8))) + room * sizeof(double)


cdef void start_lines(const Experts* experts, Lines* lines, Py_ssize_t n_kept) noexcept nogil:
    """Sets one output's weights to their priors, but for those of the first numbers."""
    cdef Py_ssize_t i
    for i in range(blocks_of(n_kept), blocks_of(experts.n_numeric)):
        lines[i].steady = Slopes(splat8(0), splat8(0))
        lines[i].fast = Slopes(splat8(0), splat8(LINEAR_PRIOR * experts.unit * experts.recent))
        lines[i].change = Slopes(splat8(0), splat8(CHANGE_PRIOR * experts.unit * experts.recent))
    for i in range(n_kept, experts.n_numeric):
        (<float*>&lines[i >> 3].steady.variance)[i & 7] = experts.numbers[i].linear.variance


cdef bint copy_dense(Experts* new, const Experts* old, Outputs outputs) noexcept nogil:
    """The lines, motion, centroids and class sizes share one block. `new.numbers` has the linear priors."""
    cdef Py_ssize_t n_blocks = blocks_of(new.n_numeric), old_blocks = blocks_of(old.n_numeric), output, i
    cdef Motion at_rest = Motion(splat8(0), splat8(1), splat8(0), splat8(1), splat8(1), splat8(1e30))
    cdef Lines* lines
    new.lines = <Lines*>allocate(&new.account, dense_bytes(new.n_numeric, outputs.room))
    if new.lines == NULL:
        return False
    new.motion = <Motion*>(new.lines + outputs.room * n_blocks)
    new.centroids = <f32x8*>(new.motion + n_blocks)
    new.class_rows = <double*>(new.centroids + outputs.room * n_blocks)
    for i in range(n_blocks):
        new.motion[i] = old.motion[i] if i < old_blocks else at_rest
    for output in range(outputs.room):
        lines = new.lines + output * n_blocks
        i = output - outputs.first
        if 0 <= i < outputs.n_kept:
            memcpy(lines, old.lines + i * old_blocks, old_blocks * sizeof(Lines))
            memcpy(new.centroids + output * n_blocks, old.centroids + i * old_blocks, old_blocks * sizeof(f32x8))
            new.class_rows[output] = old.class_rows[i]
        start_lines(new, lines, old.n_numeric if 0 <= i < outputs.n_kept else 0)
    return True


cdef bint add_numbers(Experts* experts, int32_t n_numeric) noexcept nogil:
    """Their tables are left empty."""
    cdef Experts new = experts[0]
    cdef Outputs same = Outputs(experts.output_room, experts.output_room, experts.output_room, 0)
    cdef Py_ssize_t i
    new.n_numeric = n_numeric
    new.numbers = <NumberTerms*>allocate(&new.account, n_numeric * sizeof(NumberTerms))
    if new.numbers == NULL:
        return False
    for i in range(n_numeric):
        if i < experts.n_numeric:
            new.numbers[i] = experts.numbers[i]
        else:
            new.numbers[i].linear = Prior(LINEAR_PRIOR * new.unit, LINEAR_PRIOR * new.unit)
    if not copy_dense(&new, experts, same):
        free(new.numbers)
        return False
    release(&new.account, experts.numbers, experts.n_numeric * sizeof(NumberTerms))
    release(&new.account, experts.lines, dense_bytes(experts.n_numeric, experts.output_room))
    experts[0] = new
    return True


cdef bint copy_weights(Experts* new, const Experts* old, Outputs outputs) noexcept nogil:
    cdef const NumberTerms* source
    cdef NumberTerms* terms
    cdef Py_ssize_t i
    cdef bint done = (
        copy_table(new, &new.bias, &old.bias, 1, outputs, BIAS_PRIOR, BIAS_PRIOR)
        and copy_table(new, &new.history, &old.history, HISTORY_CELLS, outputs, 0, HISTORY_PRIOR)
    )
    for i in range(old.n_categorical):
        done = done and copy_table(
            new, new.categories + i, old.categories + i, old.categories[i].n_cells, outputs,
            CATEGORY_PRIOR * new.unit, CATEGORY_PRIOR * new.unit,
        )
    for i in range(old.n_numeric):
        source, terms = old.numbers + i, new.numbers + i
        terms.linear, terms.uses_fine = source.linear, source.uses_fine
        done = done and copy_table(
            new, &terms.coarse, &source.coarse, COARSE_CELLS, outputs, COARSE_PRIOR * new.unit,
            FAST_COARSE_PRIOR * new.unit,
        ) and copy_table(new, &terms.fine, &source.fine, GRID_CELLS, outputs, FINE_PRIOR * new.unit, 0)
        if done and source.keys != NULL:
            done = copy_table(new, &terms.exact, &source.exact, source.exact.n_cells, outputs, 0, 0)
            terms.keys = <uint32_t*>allocate(&new.account, source.exact.n_cells * sizeof(uint32_t)) if done else NULL
            done = terms.keys != NULL
            if done:
                memcpy(terms.keys, source.keys, source.exact.n_cells * sizeof(uint32_t))
    return done and copy_dense(new, old, outputs)


cdef bint add_outputs(Experts* experts, int32_t room) noexcept nogil:
    """Every table changes its stride, so all are copied before any is given up."""
    cdef Experts new = experts[0]
    cdef Outputs outputs = Outputs(experts.output_room, room, experts.output_room, experts.output_room == 1)
    new.account, new.output_room, new.lines = Account(0, False), room, NULL
    new.bias.cells = new.history.cells = NULL
    new.categories = <Table*>allocate(&new.account, new.n_categorical * sizeof(Table)) if new.n_categorical else NULL
    new.numbers = <NumberTerms*>allocate(&new.account, new.n_numeric * sizeof(NumberTerms)) if new.n_numeric else NULL
    if new.account.failed or not copy_weights(&new, experts, outputs):
        free_weights(&new)
        return False
    free_weights(experts)
    experts[0] = new
    return True


cdef void free_exact_values(Experts* experts) noexcept nogil:
    cdef NumberTerms* terms
    cdef Py_ssize_t i
    for i in range(experts.n_numeric if experts.numbers != NULL else 0):
        terms = experts.numbers + i
        release(&experts.account, terms.keys, terms.exact.n_cells * sizeof(uint32_t))
        release(&experts.account, terms.exact.cells, table_bytes(terms.exact.n_cells, experts.output_room))
        terms.keys, terms.exact = NULL, Table(NULL, 0, Prior(0, 0))


cdef void free_weights(Experts* experts) noexcept nogil:
    cdef Py_ssize_t i
    free_exact_values(experts)
    for i in range(experts.n_categorical if experts.categories != NULL else 0):
        free(experts.categories[i].cells)
    for i in range(experts.n_numeric if experts.numbers != NULL else 0):
        free(experts.numbers[i].coarse.cells)
        free(experts.numbers[i].fine.cells)
    free(experts.categories)
    free(experts.numbers)
    free(experts.lines)
    free(experts.bias.cells)
    free(experts.history.cells)
    experts.categories, experts.numbers, experts.lines = NULL, NULL, NULL
    experts.bias = experts.history = Table(NULL, 0, Prior(0, 0))
    experts.n_numeric = experts.n_categorical = experts.output_room = experts.account.bytes = 0


cdef bint fit_weights(Experts* experts, const Schema* schema) noexcept nogil:
    cdef int32_t room = room_for(outputs_for(schema.n_classes)), i
    cdef float unit = experts.unit
    if room != experts.output_room and not add_outputs(experts, room):
        return False
    if schema.n_numeric > experts.n_numeric and not add_numbers(experts, schema.n_numeric):
        return False
    if schema.n_categorical > experts.n_categorical:
        if not enlarge(
            &experts.account, &experts.categories, experts.n_categorical * sizeof(Table),
            schema.n_categorical * sizeof(Table),
        ):
            return False
        experts.n_categorical = schema.n_categorical
    for i in range(schema.n_numeric):
        suit_grid(experts, i, schema.bins[i].grid)
        if not (
            grow_table(experts, &experts.numbers[i].coarse, COARSE_CELLS, COARSE_PRIOR * unit, FAST_COARSE_PRIOR * unit)
            and grow_table(experts, &experts.numbers[i].fine, GRID_CELLS, FINE_PRIOR * unit, 0)
        ):
            return False
    for i in range(schema.n_categorical):
        room = room_for(schema.categories[i].count + 1)
        if not grow_table(experts, experts.categories + i, room, CATEGORY_PRIOR * unit, CATEGORY_PRIOR * unit):
            return False
    return True


cdef void start_mixer(Experts* experts) noexcept nogil:
    cdef Mixer* mixer = &experts.mixer
    cdef Py_ssize_t i
    memset(mixer, 0, sizeof(Mixer))
    for i in range(N_INPUTS):
        mixer.covariance[i][i] = 0.1
    mixer.weights[<int>STEADY] = mixer.weights[<int>FIRST_TREE] = 1.0 / (2 + experts.recent)
    mixer.weights[<int>FAST] = experts.recent / 3.0
    if experts.n_trees > 1:
        mixer.weights[<int>FIRST_TREE] = mixer.weights[<int>OTHER_TREES] = 0.5 / (2 + experts.recent)


cdef bint experts_fit(Experts* experts, const Schema* schema, int64_t most_bytes) noexcept nogil:
    cdef int32_t room = room_for(outputs_for(schema.n_classes))
    if not experts.started:
        start_mixer(experts)
    experts.started, experts.unit, experts.n_outputs = True, prior_unit(schema), outputs_for(schema.n_classes)
    if room > experts.output_room > 0 and experts.account.bytes // experts.output_room * room > most_bytes // 2:
        free_exact_values(experts)
    if experts.dropped or experts_bytes(schema, 0) > most_bytes:
        experts.dropped = True
        free_weights(experts)
    elif not fit_weights(experts, schema):
        return False
    if experts.account.bytes > most_bytes:
        free_exact_values(experts)
    if not (
        reserve(&experts.terms, &experts.terms_capacity, schema.n_categorical + 3 * schema.n_numeric + 1, sizeof(void*))
        and reserve(&experts.changes, &experts.changes_capacity, blocks_of(schema.n_numeric) + 1, sizeof(f32x8))
        and reserve(&experts.scores, &experts.scores_capacity, (N_INPUTS + 1) * (room + 8), sizeof(double))
    ):
        return False
    experts.version = schema.version
    return True


cdef void reset_table(Experts* experts, Table* table, float fast) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(table.n_cells * experts.output_room):
        table.cells[i] = quad(0, 0, table.prior.variance, fast * experts.recent)


cdef void experts_reset(Experts* experts) noexcept nogil:
    cdef Py_ssize_t n_blocks = blocks_of(experts.n_numeric), output, i
    start_mixer(experts)
    reset_table(experts, &experts.bias, BIAS_PRIOR)
    reset_table(experts, &experts.history, HISTORY_PRIOR)
    for i in range(experts.n_categorical):
        reset_table(experts, experts.categories + i, CATEGORY_PRIOR * experts.unit)
    for i in range(experts.n_numeric):
        reset_table(experts, &experts.numbers[i].coarse, FAST_COARSE_PRIOR * experts.unit)
        reset_table(experts, &experts.numbers[i].fine, 0)
        reset_table(experts, &experts.numbers[i].exact, 0)
    for output in range(experts.output_room):
        start_lines(experts, experts.lines + output * n_blocks, 0)
        experts.class_rows[output] = 0


cdef void experts_free(Experts* experts) noexcept nogil:
    free_weights(experts)
    free(experts.terms)
    free(experts.changes)
    free(experts.scores)
    free(experts.opinions)
    free(experts.votes)
    free(experts.choices)
