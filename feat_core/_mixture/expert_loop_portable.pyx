include "expert_loop.pxi"
