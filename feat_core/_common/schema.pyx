from libc.stdlib cimport free
from libc.string cimport memmove, memset

from feat_core._common.bins cimport SLOTS_PER_NUMBER
from feat_core._common.memory cimport reserve


cdef void schema_init(Schema* schema, bint logistic, int64_t max_bytes) noexcept nogil:
    memset(schema, 0, sizeof(Schema))
    schema.positive = -1
    schema.logistic = logistic
    schema.n_slots = BIAS_SLOT + 1
    schema.window = 1024
    while schema.window > 64 and schema.window * 2048 > max_bytes:
        schema.window //= 2


cdef void schema_free(Schema* schema) noexcept nogil:
    cdef int32_t i
    for i in range(schema.n_categorical):
        free(schema.categories[i].slots)
    for i in range(schema.n_numeric if schema.logistic else 0):
        free(schema.bins[i].recent)
    free(schema.categories)
    free(schema.bins)
    free(schema.order)


cdef int64_t feature_bytes(const Schema* schema, bint categorical) noexcept nogil:
    if categorical:
        return sizeof(int32_t) + sizeof(Categories)
    return sizeof(int32_t) + (sizeof(Bins) + schema.window * sizeof(double) if schema.logistic else 0)


cdef bint add_bins(Schema* schema) noexcept nogil:
    cdef int64_t capacity = 0
    if not reserve(&schema.bins, &schema.bins_capacity, schema.n_numeric + 1, sizeof(Bins)):
        return False
    if not reserve(&schema.bins[schema.n_numeric].recent, &capacity, schema.window, sizeof(double)):
        return False
    schema.bins[schema.n_numeric].first_slot = schema.n_slots
    schema.n_slots += SLOTS_PER_NUMBER
    return True


cdef bint schema_add_feature(Schema* schema, bint categorical, int32_t rank) noexcept nogil:
    cdef int32_t n_features = schema.n_numeric + schema.n_categorical
    cdef int32_t index = schema.n_categorical if categorical else schema.n_numeric
    if not reserve(&schema.order, &schema.order_capacity, n_features + 1, sizeof(int32_t)):
        return False
    if categorical:
        if not reserve(&schema.categories, &schema.categories_capacity, index + 1, sizeof(Categories)):
            return False
        schema.n_categorical += 1
    else:
        if schema.logistic and not add_bins(schema):
            return False
        schema.n_numeric += 1
    memmove(schema.order + rank + 1, schema.order + rank, (n_features - rank) * sizeof(int32_t))
    schema.order[rank] = feature_id(index, categorical)
    schema.bytes += feature_bytes(schema, categorical)
    schema.version += 1
    return True


cdef bint schema_add_category(Schema* schema, int32_t feature) noexcept nogil:
    cdef Categories* categories = &schema.categories[feature]
    if schema.logistic:
        if not reserve(&categories.slots, &categories.capacity, categories.count + 2, sizeof(int32_t)):
            return False
        categories.slots[categories.count + 1] = schema.n_slots
        schema.n_slots += 1
        schema.bytes += sizeof(int32_t)
    categories.count += 1
    categories.smoothing = categories.count
    if categories.count > categories.room:
        # Spare room, so that a column with many categories does not move every leaf for each one.
        categories.room = min(round_up(categories.count + categories.count // 8, 4), <int32_t>MAX_CATEGORIES)
    schema.version += 1
    return True
