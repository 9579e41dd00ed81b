"""The leaf: its statistics, and the models that predict from it."""
