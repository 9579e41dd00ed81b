"""The tree: its nodes, how it grows and adapts, and the loop over rows."""
