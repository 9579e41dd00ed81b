# Its functions are for Cython alone: see api.pxd.
