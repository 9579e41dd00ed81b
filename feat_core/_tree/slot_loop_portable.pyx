include "slot_loop.pxi"
