from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock


cdef extern from "pythread.h" nogil:
    int PY_LOCK_ACQUIRED
    unsigned long PyThread_get_thread_ident()
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible)


cdef class Lock:
    def __cinit__(self):
        self.gate = PyThread_allocate_lock()
        if self.gate == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.gate != NULL:
            PyThread_free_lock(self.gate)

    def __enter__(self):
        self.acquire()

    def __exit__(self, kind, error, traceback):
        if self.depth == 0 or self.owner != PyThread_get_thread_ident():
            raise RuntimeError("This thread does not hold the model's lock.")
        self.release()

    cdef int acquire(self) except -1:
        cdef unsigned long thread = PyThread_get_thread_ident()
        cdef int outcome
        if (self.owner == thread if self.depth > 0 else self.n_waiting == 0):
            self.owner, self.depth = thread, self.depth + 1
            return 0
        if self.depth > 0 and not self.gate_is_owned:  # shut it for the owner, who will open it
            PyThread_acquire_lock_timed(self.gate, 0, False)
            self.gate_is_owned = True
        self.n_waiting += 1
        try:
            while True:
                with nogil:
                    outcome = PyThread_acquire_lock_timed(self.gate, -1, True)
                if outcome == PY_LOCK_ACQUIRED:
                    break
                PyErr_CheckSignals()
        finally:
            self.n_waiting -= 1
        self.owner, self.depth, self.gate_is_owned = thread, 1, True
        return 0

    cdef void release(self) noexcept:
        self.depth -= 1
        if self.depth == 0 and self.gate_is_owned:
            self.gate_is_owned = False
            PyThread_release_lock(self.gate)
