"""The ways a run can stop without a finding. Each message is written for the user."""


class HarnessError(Exception):
    """Wrong usage, or the harness or an adapter broke: the verdict `error`."""


class Unavailable(Exception):
    """Something that was asked for is missing, or a limit was hit: the verdict `inconclusive`."""
