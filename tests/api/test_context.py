"""What a driver can ask of its context: clocks that follow the trace, and blame for its own fixtures."""

import subprocess
import sys
from pathlib import Path

import pytest
from toys import aftercrash

PRELUDE = """
import asyncio, pickle, sys, time
from datetime import UTC, date, datetime
from pathlib import Path
from time import time as imported_time
from aftercrash import Context

clock = Path(sys.argv[1])
ctx = Context("file", "0", Path(), Path(), "", clock, Path(), "", {})
earlier = datetime(2020, 1, 1)

def move(seconds):
    clock.write_text(str(ctx.epoch + seconds))

move(0)
"""

CLOCKS = {
    "datetime": """
ctx.follow_clock("datetime")
move(60)
assert datetime.now(UTC).timestamp() == ctx.epoch + 60
assert datetime.utcnow().isoformat() == "2033-05-18T03:34:20"
assert time.time() != ctx.now()
""",
    "datetime's instances": """
ctx.follow_clock("datetime")
class Later(datetime): ...
assert isinstance(earlier, datetime) and not isinstance(earlier, Later) and not isinstance(date.min, datetime)
for moment in (earlier, datetime.now(UTC), datetime(2021, 1, 1)):
    assert pickle.loads(pickle.dumps(moment)) == moment
""",
    "time": """
ctx.follow_clock("time")
class Keeper:
    clock = time.time
move(60)
assert time.time() == imported_time() == Keeper().clock() == time.time_ns() / 10**9 == ctx.epoch + 60
""",
    "a reading of the driver's own": """
before = time.time()
ctx.follow_clock("time", lambda real: real + 5000)
assert 5000 <= time.time() - before < 6000
""",
    "asyncio": """
ctx.follow_clock("asyncio")
async def main():
    sleeper = asyncio.create_task(asyncio.sleep(3600))
    await asyncio.sleep(0.01)
    assert not sleeper.done()
    move(3600)
    await sleeper
asyncio.run(main())
""",
}


@pytest.mark.parametrize("case", CLOCKS)
def test_a_clock_follows_the_trace(case, tmp_path):
    # The patches last as long as their process.
    command = [sys.executable, "-c", PRELUDE + CLOCKS[case], tmp_path / "clock"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize(
    ("name", "code"), [("raises", 2), ("is-caught", 2), ("on-a-thread", 2), ("the-target-raises", 1)]
)
def test_a_fixture_that_breaks_after_a_fault_is_an_error(name, code, tmp_path):
    suite = Path(__file__).parents[1] / "toys/fixtures.py"
    (tmp_path / "pyproject.toml").write_text(f'[tool.aftercrash]\nscenarios = ["{suite}"]\n')
    ended = aftercrash("run", f"fixture.{name}", "-j", "1", cwd=tmp_path)
    printed = ended.stdout + ended.stderr
    assert ended.returncode == code, printed
    assert ("the adapter broke, in the helper: OSError: it is gone" in printed) == (code == 2)
