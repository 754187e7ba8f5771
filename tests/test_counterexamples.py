"""Each file in counterexamples/, on its pinned release: an open one must reproduce, and a fixed one must pass."""

from aftercrash.plugin import test_counterexample

__all__ = ["test_counterexample"]
