"""Declarations only. The scenario `system.topic` is the name `scenario` in `system_topic.py`."""

DEFAULT = ("loopx.ownership", "loopx.settlement")
"""What `aftercrash run` takes when no scenario is named and the project has none of its own."""
