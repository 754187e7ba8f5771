"""The one event loop of a sandbox. It turns only during a step, so between steps a watched target waits."""

from __future__ import annotations

import select
from collections.abc import Callable, Iterator

from aftercrash.sandbox.stop import Stop

Handler = Callable[[int], Stop | None]


class Loop:
    def __init__(self) -> None:
        self._poll = select.poll()
        self._handlers: dict[int, Handler] = {}

    def add(self, descriptor: int, handler: Handler, writing: bool = False) -> None:
        self._handlers[descriptor] = handler
        self._poll.register(descriptor, select.POLLIN | (select.POLLOUT if writing else 0))

    def remove(self, descriptor: int) -> None:
        if self._handlers.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def idle(self) -> bool:
        return not self._poll.poll(0)

    def turn(self, seconds: float) -> Iterator[Stop]:
        for descriptor, events in self._poll.poll(seconds * 1000):
            if (handler := self._handlers.get(descriptor)) and (stop := handler(events)):
                yield stop
