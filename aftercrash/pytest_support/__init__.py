"""What the pytest plugin loads once a project asks for aftercrash's tests."""
