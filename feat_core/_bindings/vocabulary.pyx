from bisect import bisect

from libc.stdlib cimport free

from feat_core cimport _model
from feat_core._bindings.array_rows cimport REFUSED, UNLEARNED, Column, Source
from feat_core._common cimport schema as _schema
from feat_core._common.bins cimport SLOTS_PER_NUMBER
from feat_core._common.memory cimport require, reserve
from feat_core._common.schema cimport feature_bytes, feature_id, schema_add_category, schema_add_feature
from feat_core._fairness.fei cimport hide_feature
from feat_core._model cimport Model, charge_dictionary, has_room_in_schema, reserve_scratch

MAX_CLASSES = _schema.MAX_CLASSES
MAX_GROUPS = _schema.MAX_GROUPS
MAX_CATEGORIES = _schema.MAX_CATEGORIES
MAX_FEATURES = 50_000


def name_key(name):
    """Sorts positions before names, and anything else after them."""
    if isinstance(name, str):
        return 1, name
    return (0, name) if isinstance(name, int) else (2, repr(name))


cdef int64_t entry_bytes(value) except -1:
    """An object and its places in a list and a dict. It is an estimate, so that it is the same everywhere."""
    if isinstance(value, tuple):
        return sum([entry_bytes(part) for part in value])
    if isinstance(value, str):
        return 96 + len(value) * (1 if value.isascii() else 4)
    return 96 + (len(value) if isinstance(value, bytes) else 0)


cdef class Terms:
    def __cinit__(self):
        self.values = []
        self.codes = {}

    cdef int32_t append(self, value) except -1:
        self.values.append(value)
        self.codes[value] = len(self.values)
        self.bytes += entry_bytes(value)
        return len(self.values)


cdef class Feature(Terms):
    pass


cdef class Vocabulary:
    def __cinit__(self, Engine engine not None):
        self.engine = engine
        self.features = {}
        self.classes = Terms()
        self.groups = Terms()
        self.notices = []
        self.name_keys = []

    def mark_sensitive(self, is_sensitive):
        """Says which columns, now and later, FEI's ranker must not see."""
        cdef Feature feature
        self.is_sensitive = is_sensitive
        for feature in self.features.values():
            if is_sensitive(feature.name):
                require(hide_feature(&self.engine.model.held, feature_id(feature.index, feature.categorical)))

    cdef Feature add_feature(self, name, bint categorical):
        """None if there is no room for it."""
        cdef Model* model = &self.engine.model
        cdef Feature feature = self.features.get(name)
        if feature is not None or self.full:
            return feature
        cdef int64_t cost = entry_bytes(name) + feature_bytes(&model.schema, categorical)
        if len(self.features) == MAX_FEATURES or not has_room_in_schema(model, cost, SLOTS_PER_NUMBER):
            self.full = True
            self.notices.append((name, False))
            return None
        key = name_key(name)
        cdef int32_t rank = bisect(self.name_keys, key)
        feature = Feature()
        feature.name, feature.categorical = name, categorical
        feature.index = model.schema.n_categorical if categorical else model.schema.n_numeric
        if self.is_sensitive is not None and self.is_sensitive(name):
            require(hide_feature(&model.held, feature_id(feature.index, categorical)))
        require(reserve_scratch(model) and schema_add_feature(&model.schema, categorical, rank))
        self.name_keys.insert(rank, key)
        self.features[name] = feature
        charge_dictionary(model, entry_bytes(name))
        return feature

    cdef int32_t add_category(self, Feature feature, value) except -1:
        """Its code, or 0 if there is no room for it."""
        cdef Model* model = &self.engine.model
        cdef int32_t code = feature.codes.get(value, 0)
        if code or feature.full:
            return code
        cdef int64_t cost = entry_bytes(value)
        if (
            len(feature.values) == _schema.MAX_CATEGORIES
            or feature.bytes + cost > model.settings.max_bytes // 8  # one column must not crowd out the rest
            or not has_room_in_schema(model, cost, 1)
        ):
            feature.full = True
            self.notices.append((feature.name, True))
            return 0
        require(schema_add_category(&model.schema, feature.index))
        code = feature.append(value)
        charge_dictionary(model, cost)
        return code

    cpdef int32_t add_class(self, label, bint positive) except -1:
        if label in self.classes.codes:
            return self.classes.codes[label]
        if positive and self.engine.model.schema.positive >= 0:
            return self.engine.model.schema.positive + 1  # another spelling of the positive label
        if len(self.classes.values) == MAX_CLASSES:
            raise ValueError(f"A model takes at most {MAX_CLASSES:,} classes.")
        require(_model.add_class(&self.engine.model, positive))
        charge_dictionary(&self.engine.model, entry_bytes(label))
        return self.classes.append(label)

    cpdef int32_t add_group(self, group) except -1:
        if group in self.groups.codes:
            return self.groups.codes[group]
        if len(self.groups.values) == MAX_GROUPS:
            raise ValueError(f"A model takes at most {MAX_GROUPS:,} groups.")
        require(_model.add_group(&self.engine.model))
        charge_dictionary(&self.engine.model, entry_bytes(group))
        return self.groups.append(group)

    def restore(self, list features, list classes, list groups, bint full):
        """Names what a restored engine already holds. `features` has (name, values or None, full)."""
        cdef const _schema.Schema* schema = &self.engine.model.schema
        cdef Feature feature
        cdef int64_t total = 0
        counts = [[], []]
        for name, values, is_full in features:
            feature = self.features[name] = Feature()
            feature.name, feature.categorical, feature.full = name, values is not None, is_full
            feature.index = len(counts[feature.categorical])
            total += entry_bytes(name) + fill(feature, values or [])
            counts[feature.categorical].append(len(feature.values))
        total += fill(self.classes, classes) + fill(self.groups, groups)
        self.name_keys = sorted(map(name_key, self.features))
        self.full = full
        found = (len(self.features), len(counts[0]), counts[1], len(classes), len(groups))
        categories = [schema.categories[i].count for i in range(schema.n_categorical)]
        if found != (len(features), schema.n_numeric, categories, schema.n_classes, schema.n_groups):
            raise ValueError("its names do not match its numbers")
        charge_dictionary(&self.engine.model, total)


cdef int64_t fill(Terms terms, list values) except -1:
    for value in values:
        terms.append(value)
    if len(terms.codes) < len(values) or None in terms.codes:
        raise ValueError("a dictionary repeats a value")
    return terms.bytes


cdef class NamedSource(Source):
    """A batch whose columns and values the vocabulary names, and takes in at the row that first learns them."""

    cdef Vocabulary vocabulary
    cdef Py_ssize_t column_room
    cdef list names
    cdef list values         # for each column
    cdef list label_values
    cdef list label_is_positive
    cdef list group_values

    def __init__(self, Vocabulary vocabulary not None, Py_ssize_t n_rows, Py_ssize_t n_columns):
        super().__init__(n_rows, n_columns)
        self.vocabulary, self.column_room, self.names, self.values = vocabulary, n_columns, [], []

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.n_columns):
            free(self.columns[i].codes)
        free(self.labels.codes)
        free(self.groups.codes)

    def add_column(self, name, array, list values=None, int64_t first=0):
        """Numbers, or else categories: `first` in `array` stands for `values[0]`. Add them in name order."""
        cdef Feature feature = self.vocabulary.features.get(name)
        if self.n_columns == self.column_room or (feature is not None and feature.categorical != (values is not None)):
            raise ValueError(f"Column {name!r} does not fit the model.")
        cdef Column* column = self.columns + self.n_columns
        column[0] = self.view(array)
        column.feature = feature.index if feature is not None else REFUSED if self.vocabulary.full else UNLEARNED
        self.n_columns += 1
        self.names.append(name)
        self.values.append(values)
        if values is not None:
            look_up(column, Terms() if feature is None else feature, values, first)

    def set_labels(self, codes, list values, list is_positive, const double[::1] weights=None):
        self.labels, self.label_values, self.label_is_positive = self.view(codes), values, is_positive
        look_up(&self.labels, self.vocabulary.classes, values, 0)
        if weights is not None:
            self.weights = <const double*>self.view(weights).data

    def set_groups(self, codes, list values):
        self.groups, self.group_values = self.view(codes), values
        look_up(&self.groups, self.vocabulary.groups, values, 0)

    cdef int admit_group(self, Py_ssize_t row) except -1:
        cdef Py_ssize_t at = self.value_at(&self.groups, row) if self.groups.codes != NULL else 0
        if at > 0:
            self.groups.codes[at] = self.vocabulary.add_group(self.group_values[at - 1])
        return 0

    cdef int admit(self, Py_ssize_t row) except -1:
        cdef Py_ssize_t at = self.value_at(&self.labels, row), i
        if at == 0 or (self.weights != NULL and self.weights[row] == 0):
            return 0
        self.labels.codes[at] = self.vocabulary.add_class(self.label_values[at - 1], self.label_is_positive[at - 1])
        self.admit_group(row)
        for i in range(self.n_columns):
            self.admit_cell(i, row)
        return 0

    cdef int admit_cell(self, Py_ssize_t i, Py_ssize_t row) except -1:
        cdef Column* column = self.columns + i
        cdef Feature feature
        cdef Py_ssize_t at
        if column.feature == UNLEARNED and self.has_value(column, row):
            feature = self.vocabulary.add_feature(self.names[i], column.codes != NULL)
            fits = feature is not None and feature.categorical == (column.codes != NULL)
            column.feature = feature.index if fits else REFUSED
        if column.feature < 0 or column.codes == NULL:
            return 0
        at = self.value_at(column, row)
        if column.codes[at] == UNLEARNED:
            feature = self.vocabulary.features[self.names[i]]
            column.codes[at] = self.vocabulary.add_category(feature, self.values[i][at - 1])
            if feature.full:
                look_up(column, feature, self.values[i], column.first)
        return 0


cdef int look_up(Column* column, Terms terms, list values, int64_t first) except -1:
    cdef int64_t capacity = 0
    cdef Py_ssize_t i
    cdef object unknown = 0 if terms.full else UNLEARNED
    if column.codes == NULL:
        require(reserve(&column.codes, &capacity, len(values) + 1, sizeof(int32_t)))
    column.first, column.n_values = first, len(values)
    for i in range(len(values)):
        column.codes[i + 1] = terms.codes.get(values[i], unknown)
    return 0
