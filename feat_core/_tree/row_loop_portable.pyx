include "row_loop.pxi"
