"""What the reference store's drivers share."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec

from aftercrash_reference.records import Refused
from aftercrash_reference.run import Run
from aftercrash_reference.storage import open_storage

from .shapes import RUN

if TYPE_CHECKING:
    from aftercrash import Context

P = ParamSpec("P")
Reply = dict[str, Any]


def verb(method: Callable[P, Reply]) -> Callable[P, Reply]:
    """Turn the store's refusals into replies."""

    @functools.wraps(method)
    def answering(*args: P.args, **kwargs: P.kwargs) -> Reply:
        try:
            return method(*args, **kwargs)
        except Refused as refusal:
            return {"error": refusal.code, "detail": str(refusal)}

    return answering


class RunDriver:
    @staticmethod
    def preload(ctx: Context) -> None:
        importlib.import_module(f"aftercrash_reference.storage.{ctx.backend}")

    @classmethod
    def setup(cls, ctx: Context) -> None:
        driver = cls(ctx)
        driver.run.create()
        driver.prepare()
        driver.close()

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.run = Run(open_storage(ctx.backend, ctx.store / RUN, ctx.dsn), ctx.store / RUN, ctx.now)

    def prepare(self) -> None:
        """Bring the empty store to the model's first state."""

    def clock(self) -> int:
        return self.run.clock()

    def close(self) -> None:
        self.run.storage.close()
