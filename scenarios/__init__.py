"""Declarations only. The scenario `system.topic` is the name `scenario` in `system_topic.py`."""
