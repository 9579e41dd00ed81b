"""Python's way in: the engine object, its dictionaries, and rows from dicts, arrays and C."""
