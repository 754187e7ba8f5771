"""A mark that can be set once. Setting it again, as only a retry does, breaks a helper of the adapter's."""

import threading
from contextlib import suppress

from aftercrash import Action, Adapter, Model, Outcome, Scenario


class Mark(Model):
    def initial(self):
        return False

    def actions(self, state):
        return [] if state else [Action("mark")]

    def bind(self, state, action):
        return None if state else action

    def step(self, state, request):
        return [Outcome(True, "marked")]

    def view(self, state):
        return state


class Driver:
    def __init__(self, ctx):
        self.ctx = ctx

    def mark(self):
        file = self.ctx.store / "mark"
        if file.exists():
            getattr(self, self.ctx.options["way"].replace("-", "_"))()
        file.touch()
        return "marked"

    def the_target_raises(self):
        raise OSError("it is gone")

    def raises(self):
        with self.ctx.fixture("the helper"):
            self.the_target_raises()

    def is_caught(self):
        with suppress(OSError):
            self.raises()

    def on_a_thread(self):
        thread = threading.Thread(target=self.is_caught)
        thread.start()
        thread.join()


def scenario(way):
    adapter = Adapter(Driver, lambda store: (store.path / "mark").exists(), options={"way": way})
    return Scenario(f"fixture.{way}", Mark(), adapter, faults=("lost-response",))


raises, is_caught, on_a_thread, the_target_raises = map(
    scenario, ("raises", "is-caught", "on-a-thread", "the-target-raises")
)
