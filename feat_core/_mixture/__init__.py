"""The experts that a mixture shares among its trees, and the mixer that joins them."""
