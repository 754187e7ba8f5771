"""Attributes that aftercrash adds to a test's report, which carries them to wherever the session is judged."""

PART = "aftercrash_part"
"""The test's result, as JSON."""
KNOWN = "aftercrash_known"
"""What is shown of a test that passed with a known finding."""
AGAIN = "aftercrash_again"
"""The test's worker died, and it runs once more."""
