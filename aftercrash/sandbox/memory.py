"""What `Adapter.keeps` allows. Nothing past this file looks at its words."""

from __future__ import annotations

from typing import NamedTuple

from aftercrash.api.adapter import Adapter
from aftercrash.errors import HarnessError


class Memory(NamedTuple):
    """What the target's processes hold between calls."""

    keeps_state: bool
    keeps_connections: bool

    @classmethod
    def of(cls, adapter: Adapter) -> Memory:
        known = {"anything": cls(True, True), "connections": cls(False, True), "nothing": cls(False, False)}
        if adapter.keeps not in known:
            raise HarnessError(f"Adapter(keeps={adapter.keeps!r}): write one of {', '.join(known)}")
        return known[adapter.keeps]

    @property
    def one_process_for_each_actor(self) -> bool:
        return self.keeps_state

    @property
    def reuses_processes(self) -> bool:
        """Whether something cheaper than a kill stands for a restart."""
        return not self.keeps_state

    @property
    def allows_snapshots(self) -> bool:
        """Whether the store can be swapped under a running target, in the middle of a trace."""
        return not self.keeps_connections

    @property
    def may_have_a_daemon(self) -> bool:
        """Whether another process may go on with a call that its caller has given up."""
        return not self.keeps_connections
