"""Modules that Windows lacks. It runs no target, but it does import the code that would."""

try:
    import fcntl
    import pwd
except ImportError:
    fcntl = pwd = None  # type: ignore[assignment]

__all__ = ["fcntl", "pwd"]
