"""`Run`: a script's metrics, logged values and writers, in one object."""

from tf_metrics._run.run import Run

__all__ = ["Run"]

Run.__module__ = "tf_metrics"
__test__ = {"Run": Run}  # Doctest would pass over a class that names another module.
