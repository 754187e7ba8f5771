"""When a helper of LoopX's adapters fails, the run is an error, and LoopX is not blamed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from toys import aftercrash

from aftercrash import Context, targets
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.common import bridge
from aftercrash.adapters.loopx.turn import script

SHORT_SUITE = Path(__file__).parents[1] / "scenarios/short_suite.py"


@pytest.fixture
def package(tmp_path):
    """A copy of the pinned release that, like a checkout, has no built front end."""
    copy = shutil.copytree(
        targets.install(loopx.TARGET, None, print).package_dir, tmp_path / "checkout/loopx"
    )
    shutil.rmtree(copy / "web/chat")
    return copy


def search(name, package):
    folder = package.parents[1]
    (folder / "pyproject.toml").write_text(f'[tool.aftercrash]\nscenarios = ["{SHORT_SUITE}"]\n')
    aftercrash("run", name, "--target", package.parent, "-j", "1", "--out", "out", cwd=folder)
    [result] = json.loads((folder / "out/report.json").read_text())["results"]
    return result


def test_a_checkout_needs_no_built_front_end(package):
    result = search("loopx.delivery", package)
    assert (result["errors"], result["findings"]) == ([], [])
    assert result["crash_states"] > 0


@pytest.mark.parametrize(
    ("file", "ending", "helper", "cause"),
    [
        ("chat_server.py", "def serve_chat(): ...", "the App's server", "unexpected keyword argument"),
        ("collaboration_mcp.py", "del create_server", "the MCP server", "create_server"),
    ],
    ids=["app", "mcp"],
)
def test_a_helper_that_fails_is_an_error_with_its_cause(file, ending, helper, cause, package):
    with (package / file).open("a") as source:
        source.write(f"\n{ending}\n")
    result = search("loopx.delivery", package)
    assert (result["verdict"], result["findings"]) == ("error", [])
    assert f"the adapter broke, in {helper}" in result["errors"][0]
    assert cause in result["errors"][0]


def test_a_daemon_that_cannot_load_the_adapters_methods_is_an_error(package):
    for source in (package / "control_plane").glob("*.ts"):
        source.write_text(source.read_text().replace("createEffectRuntimeHandlers", "createHandlers"))
    result = search("loopx.settlement", package)
    assert (result["verdict"], result["findings"]) == ("error", [])
    assert "EffectRuntimeStartupError" in result["errors"][0]


def test_a_bridge_that_ends_is_the_adapters_failure(monkeypatch):
    monkeypatch.setattr(bridge, "_running", [])
    ctx = Context("postgresql", "0", Path(), Path(), "", Path(), Path(), sys.executable, {})
    bridge.start(ctx.harness_python, ctx.dsn)
    with bridge._running[0] as process:
        with bridge.watched(ctx):
            pass
        assert ctx.broken is None
        with pytest.raises(EOFError), bridge.watched(ctx):
            process.kill()
            process.wait()
    assert "the bridge to PostgreSQL" in str(ctx.broken)


@pytest.mark.parametrize("layout", [{"separators": (",", ":")}, {}, {"indent": 2}])
def test_the_scripted_host_reads_a_request_in_any_layout(layout, tmp_path, monkeypatch):
    monkeypatch.setattr(script, "host_result", lambda name, key: {"turn_key": key})
    host = script.host(tmp_path, "turn 1", tmp_path / "sum", "progress", "right")
    request = json.dumps({"before": 1, "turn_key": "sha256:1", "after": "2"}, **layout)
    assert json.loads(subprocess.check_output(host, input=request.encode())) == {"turn_key": "sha256:1"}
