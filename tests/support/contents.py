"""What a saved model must still hold when a later release opens it."""

import json


def contents(model):
    """Its parameters, trees, counts and books, in JSON's types."""
    books = getattr(model, "groups", {})
    return {
        "kind": type(model).__name__,
        "params": {name: repr(value) for name, value in model.params.items()},
        "export": json.loads(model.export_json()),
        "books": {repr(group): dict(ledger) for group, ledger in books.items()},
    }
