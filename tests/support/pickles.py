"""Looks at what a pickle names."""

import io
import pickle


def names(data):
    """The dotted name of each class and function that loading `data` looks up."""
    found = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Noting(io.BytesIO(data)).load()
    return found


def private_names(data):
    """Those among them that are ours, and that a later release is free to move."""
    return sorted(name for name in names(data) if name.startswith("tf_metrics") and "._" in name)
