"""A target in another language, driven as a command. It survives a crash, and not a power loss."""

import subprocess
from pathlib import Path

from aftercrash import Action, Adapter, Context, Model, Outcome, Rule, Scenario

SWAP = Rule("a swap stores the new value and returns the old")


class Register(Model[str]):
    def initial(self) -> str:
        return "nothing"

    def actions(self, state: str) -> list[Action]:
        return [Action("swap", value=value) for value in ("red", "green")]

    def step(self, state: str, request: Action) -> list[Outcome[str]]:
        return [Outcome(request["value"], state, SWAP)]

    def view(self, state: str) -> str:
        return state


class Driver:
    def __init__(self, ctx: Context) -> None:
        self.file = ctx.store / "value"

    @staticmethod
    def setup(ctx: Context) -> None:
        (ctx.store / "value").write_text("nothing")

    def swap(self, value: str) -> str:
        command = ["sh", str(Path(__file__).with_name("register.sh")), str(self.file), value]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


adapter = Adapter(
    Driver, lambda store: (store.path / "value").read_text(), keeps="nothing", scratch=["*.tmp"]
)
scenario = Scenario("register.swap", Register(), adapter)
