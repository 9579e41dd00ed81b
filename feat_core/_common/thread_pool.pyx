from libc.stdlib cimport calloc, free
from posix.unistd cimport usleep


cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from * nogil:
    int ORDERED "__ATOMIC_SEQ_CST"
    int64_t atomic_load "__atomic_load_n"(int64_t*, int)
    int64_t atomic_add "__atomic_add_fetch"(int64_t*, int64_t, int)

cdef enum:
    YIELDS_BEFORE_SLEEP = 10000


cdef void wait_for(int64_t* counter, int64_t wanted) noexcept nogil:
    cdef int64_t n_tries = 0
    while atomic_load(counter, ORDERED) < wanted:
        n_tries += 1
        if n_tries < YIELDS_BEFORE_SLEEP:
            sched_yield()
        else:
            usleep(100)


cdef void* help_out(void* argument) noexcept nogil:
    cdef Crew* crew = <Crew*>argument
    cdef int64_t share = atomic_add(&crew.n_joined, 1, ORDERED), n_taken = 0
    while True:
        n_taken += 1
        wait_for(&crew.n_given, n_taken)
        if crew.work == NULL:
            return NULL
        crew.work(crew.task, share, crew.n_helpers + 1)
        atomic_add(&crew.n_done, 1, ORDERED)


cdef Crew* crew_start(int32_t n_threads) noexcept nogil:
    cdef Crew* crew = <Crew*>calloc(1, sizeof(Crew)) if n_threads > 1 else NULL
    while crew != NULL and crew.n_helpers < min(n_threads, <int32_t>MAX_THREADS) - 1:
        if pthread_create(&crew.helpers[crew.n_helpers], NULL, help_out, crew) != 0:
            break
        crew.n_helpers += 1
    return crew


cdef void crew_run(Crew* crew, Work work, void* task) noexcept nogil:
    if crew == NULL:
        work(task, 0, 1)
        return
    crew.work, crew.task = work, task
    cdef int64_t n_given = atomic_add(&crew.n_given, 1, ORDERED)
    work(task, 0, crew.n_helpers + 1)
    wait_for(&crew.n_done, n_given * crew.n_helpers)


cdef void crew_stop(Crew* crew) noexcept nogil:
    cdef int32_t i
    if crew == NULL:
        return
    crew.work = NULL
    atomic_add(&crew.n_given, 1, ORDERED)
    for i in range(crew.n_helpers):
        pthread_join(crew.helpers[i], NULL)
    free(crew)
