from libc.math cimport INFINITY
from libc.string cimport memcpy

from feat_core._common.memory cimport allocate
from feat_core._common.schema cimport class_room, feature_id, group_room, round_up

cdef int64_t HEADER_BYTES = (sizeof(Statistics) + 63) // 64 * 64


cdef Shape full_shape(const Schema* schema, bint fair) noexcept nogil:
    cdef Shape shape = Shape(class_room(schema), 0, schema.n_numeric, schema.n_categorical, 0)
    cdef int32_t i
    shape.n_groups = group_room(schema) if fair else 0
    for i in range(schema.n_categorical):
        shape.n_codes += schema.categories[i].room + 1
    return shape


cdef int64_t statistics_bytes(Shape shape) noexcept nogil:
    cdef int64_t n_cells = shape.n_classes + 2 * shape.n_groups
    cdef int64_t n_lanes = round_up(shape.n_numeric, 4)
    cdef int64_t per_cell = n_lanes // 4 * sizeof(Gaussians) + (1 + shape.n_codes) * sizeof(double)
    return HEADER_BYTES + n_cells * per_cell + shape.n_tables * sizeof(Table) + n_lanes * sizeof(int32_t)


cdef Statistics* statistics_new(Account* account, Shape shape) noexcept nogil:
    cdef Py_ssize_t i
    cdef Statistics* stats = <Statistics*>allocate(account, statistics_bytes(shape))
    if stats == NULL:
        return NULL
    stats.shape = shape
    stats.bytes = statistics_bytes(shape)
    stats.n_cells = shape.n_classes + 2 * shape.n_groups
    stats.n_blocks = (shape.n_numeric + 3) // 4
    cdef Py_ssize_t n_gaussians = <Py_ssize_t>stats.n_cells * stats.n_blocks
    stats.gaussians = <Gaussians*>(<char*>stats + HEADER_BYTES)
    stats.totals = <double*>(stats.gaussians + n_gaussians)
    stats.tables = <Table*>(stats.totals + stats.n_cells)
    stats.numeric = <int32_t*>(<double*>(stats.tables + shape.n_tables) + shape.n_codes * stats.n_cells)
    for i in range(n_gaussians):
        stats.gaussians[i].low = splat(INFINITY)
        stats.gaussians[i].high = splat(-INFINITY)
    return stats


cdef void statistics_add_table(Statistics* stats, int32_t index, int32_t feature, int32_t room) noexcept nogil:
    cdef Table* table = &stats.tables[index]
    table.feature = feature
    table.room = room
    if index == 0:
        table.cells = <double*>(stats.tables + stats.shape.n_tables)
    else:
        table.cells = (table - 1).cells + <Py_ssize_t>((table - 1).room + 1) * stats.n_cells


cdef void statistics_derive(Statistics* stats) noexcept nogil:
    cdef Py_ssize_t block
    stats.complete = stats.shape.n_numeric == stats.numeric_known and stats.shape.n_tables == stats.categorical_known
    for block in range(stats.n_blocks):
        derive_block(stats, block)


cdef inline bint is_kept(const char* poor, int32_t feature, bint categorical) noexcept nogil:
    return poor == NULL or not poor[feature_id(feature, categorical)]


cdef inline int32_t moved_cell(const Statistics* old, const Statistics* new, int32_t cell) noexcept nogil:
    return cell if cell < old.shape.n_classes else cell - old.shape.n_classes + new.shape.n_classes


cdef Shape fitted_shape(const Statistics* old, const Schema* schema, bint fair, const char* poor) noexcept nogil:
    cdef Shape shape = Shape(class_room(schema), group_room(schema) if fair else 0, 0, 0, 0)
    cdef int32_t i
    shape.n_numeric = schema.n_numeric - old.numeric_known
    for i in range(old.shape.n_numeric):
        shape.n_numeric += is_kept(poor, old.numeric[i], False)
    for i in range(old.shape.n_tables):
        if is_kept(poor, old.tables[i].feature, True):
            shape.n_tables += 1
            shape.n_codes += schema.categories[old.tables[i].feature].room + 1
    for i in range(old.categorical_known, schema.n_categorical):
        shape.n_tables += 1
        shape.n_codes += schema.categories[i].room + 1
    return shape


cdef void copy_numeric(const Statistics* old, Statistics* new, const char* poor) noexcept nogil:
    cdef int32_t position = 0, i, cell, field
    cdef double* source
    cdef double* target
    for i in range(old.shape.n_numeric):
        if is_kept(poor, old.numeric[i], False):
            new.numeric[position] = old.numeric[i]
            for cell in range(old.n_cells):
                source = gaussian_field(old, cell, i)
                target = gaussian_field(new, moved_cell(old, new, cell), position)
                for field in range(5):
                    target[4 * field] = source[4 * field]
            position += 1
    for i in range(old.numeric_known, new.numeric_known):
        new.numeric[position] = i
        position += 1


cdef void copy_cells(
    const Statistics* old, const Statistics* new, const double* source, double* target, Py_ssize_t n_codes
) noexcept nogil:
    cdef Py_ssize_t code, cell
    if old.n_cells == new.n_cells:
        memcpy(target, source, n_codes * old.n_cells * sizeof(double))
        return
    for code in range(n_codes):
        for cell in range(old.n_cells):
            target[code * new.n_cells + moved_cell(old, new, cell)] = source[code * old.n_cells + cell]


cdef void copy_tables(const Statistics* old, Statistics* new, const Schema* schema, const char* poor) noexcept nogil:
    cdef int32_t position = 0, i, feature
    for i in range(old.shape.n_tables):
        feature = old.tables[i].feature
        if is_kept(poor, feature, True):
            statistics_add_table(new, position, feature, schema.categories[feature].room)
            copy_cells(old, new, old.tables[i].cells, new.tables[position].cells, old.tables[i].room + 1)
            position += 1
    for feature in range(old.categorical_known, new.categorical_known):
        statistics_add_table(new, position, feature, schema.categories[feature].room)
        copy_cells(new, new, new.totals, new.tables[position].cells, 1)  # it was missing from every row so far
        position += 1


cdef Statistics NOTHING


cdef Statistics* statistics_fit(
    Account* account, const Statistics* old, const Schema* schema, bint fair, const char* poor
) noexcept nogil:
    if old == NULL:
        old = &NOTHING
    cdef Statistics* new = statistics_new(account, fitted_shape(old, schema, fair, poor))
    if new != NULL:
        new.numeric_known = schema.n_numeric
        new.categorical_known = schema.n_categorical
        copy_cells(old, new, old.totals, new.totals, 1)
        copy_numeric(old, new, poor)
        copy_tables(old, new, schema, poor)
        statistics_derive(new)
    return new
