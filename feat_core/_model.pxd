"""A whole model: one schema, one tree or several, and the parity books. Every call comes through here."""

from libc.stdint cimport int32_t, int64_t

from feat_core._common.rows cimport Job, Rows
from feat_core._common.sample cimport Sample
from feat_core._common.schema cimport Schema
from feat_core._common.settings cimport Settings
from feat_core._common.thread_pool cimport Crew
from feat_core._fairness.books cimport Books
from feat_core._fairness.fei cimport Held
from feat_core._mixture.experts cimport ExpertKernel, Experts
from feat_core._tree.nodes cimport Counters, Kernel, Tree


cdef struct Model:
    Settings settings
    Schema schema
    Kernel kernel
    Books books
    Held held
    Sample sample
    Experts experts
    Tree* trees
    void* method              # a `Method`, or NULL. Few modules need its layout
    int32_t n_threads
    void* vocabulary          # the Python object that holds the names. It is borrowed
    Crew* crew                # a forest's threads, while a batch runs
    int64_t n_rows
    double mean_weight        # of the rows learned, if each weight is to be divided by it. Otherwise 0
    int64_t dictionary_bytes  # names and values, which the encoder holds
    double* votes             # after a step: each predicted row's probabilities, if they were wanted
    int32_t* choices
    int64_t votes_capacity
    int64_t choices_capacity


cdef struct Chunk:            # room for some rows, laid out for the schema as it was last seen
    Rows rows
    int32_t capacity
    int32_t n_features
    void* block


# Each of these returns False, with nothing changed, when memory runs out.
cdef bint model_init(Model* model, Settings settings, Kernel kernel, const ExpertKernel* experts) noexcept nogil
cdef bint reserve_scratch(Model* model) noexcept nogil  # enough for one more class, group and feature
cdef bint add_class(Model* model, bint positive) noexcept nogil
cdef bint add_group(Model* model) noexcept nogil
cdef bint fit_chunk(const Model* model, Chunk* chunk, int64_t wanted_rows) noexcept nogil
cdef bint model_step(Model* model, const Job* job) noexcept nogil

cdef bint fit_experts(Model* model) noexcept nogil

cdef void model_free(Model* model) noexcept nogil
cdef int64_t longest_step(const Model* model) noexcept nogil  # how many rows the next step may learn
cdef bint take_failure(Model* model) noexcept nogil           # whether an allocation failed since the last call
cdef bint has_room_in_schema(const Model* model, int64_t new_bytes, int32_t new_slots) noexcept nogil
cdef void share_out_memory(Model* model) noexcept nogil       # a tree that is past its share shrinks when it learns
cdef void charge_dictionary(Model* model, int64_t new_bytes) noexcept nogil
cdef int64_t shared_bytes(const Model* model) noexcept nogil
cdef int64_t model_bytes(const Model* model) noexcept nogil
cdef int64_t model_nodes(const Model* model) noexcept nogil
cdef Counters model_counters(const Model* model) noexcept nogil
