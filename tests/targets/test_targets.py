"""Every form of `--target`, against a toy package on a local index."""

import inspect
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from aftercrash import Mutant, Program, Target
from aftercrash.commands.doctor import doctor
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.targets import cache, install, mutated, programs, releases

TOY = Target("toy-store", "toy", pin="1.0", needs=lambda release: ["toy-extra"])
SHOW = "import importlib.metadata as m, toy, toy_base, toy_extra; print(toy.WORD, m.version('toy-store'))"


def write_wheel(folder, name, version, contents, requires=""):
    import zipfile

    info = f"{name}-{version}.dist-info"
    file = f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{file}", "w") as wheel:
        for path, text in contents.items():
            wheel.writestr(path, text)
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return file


BACKEND = f"""{inspect.getsource(write_wheel)}
def build_wheel(folder, *_, **__):
    open("litter", "w").close()
    contents = {{"toy/__init__.py": open("toy/__init__.py").read()}}
    return write_wheel(folder, "toy_store", "3.0", contents, "Requires-Dist: toy-base")
"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    for version in ("1.0", "2.0"):
        contents = {"toy/__init__.py": f"WORD = 'v{version}'\n", "toy/other.py": "SAME = SAME = 1\n"}
        write_wheel(folder, "toy_store", version, contents, "Requires-Dist: toy-base")
    for name in ("toy_base", "toy_extra"):
        write_wheel(folder, name, "1", {f"{name}.py": ""})
    return folder


@pytest.fixture(autouse=True)
def machine(index, tmp_path, monkeypatch):
    (index / "uv.toml").write_text(f"no-index = true\nfind-links = ['{index}']\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(index / "uv.toml"))
    monkeypatch.setenv("UV_CACHE_DIR", str(index.parent / "uv"))
    monkeypatch.setenv("AFTERCRASH_CACHE", str(index.parent / "the cache é"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)


def get(spec=None, target=TOY):
    return install(target, spec and str(spec), lambda line: None)


def runs_as(installed, code=SHOW):
    env = {"PYTHONPATH": os.pathsep.join(installed.sys_path)}
    return subprocess.check_output([installed.python, "-BPc", code], env=env, text=True).strip()


def package(folder, word, more=""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "__init__.py").write_text(f"WORD = '{word}'\n{more}")
    return folder


def project(folder, word):
    package(folder / "toy", word)
    (folder / "backend.py").write_text(BACKEND)
    settings = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    (folder / "pyproject.toml").write_text(settings)
    return folder


def edit_unseen(file, old, new):
    """An edit that keeps the file's size and time."""
    before = file.stat()
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", "-C", folder, *identity, *args], text=True).strip()


def commit(folder):
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "A change")
    return git(folder, "rev-parse", "HEAD")


def listing(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("spec", "version"),
    [(None, "1.0"), ("toy-store==2.0", "2.0"), ("2.0", "2.0"), ("Toy_Store<2", "1.0"), ("toy-store", "2.0")],
)
def test_releases(spec, version, tmp_path):
    package(tmp_path / "toy", "a wrong copy in the current folder")
    installed = get(spec)
    assert (installed.version, installed.spec) == (version, spec or "")
    assert runs_as(installed) == f"v{version} {version}"
    assert list(Path(installed.package_dir).glob("__pycache__/*.pyc"))


def test_a_wheel_and_an_interpreter_have_the_digest_of_their_release(index):
    release = get("2.0")
    venv = Path(release.python).parents[1]
    for spec in (index / "toy_store-2.0-py3-none-any.whl", release.python, venv):
        assert (get(spec).version, get(spec).digest) == ("2.0", release.digest)
    assert release.digest != get().digest


def test_a_cached_release_runs_no_tool(monkeypatch):
    first = get()
    monkeypatch.setattr(subprocess, "Popen", None)
    assert get() == first


def test_a_project_is_built_elsewhere_and_never_stale(tmp_path):
    folder = project(tmp_path / "my project", "one")
    before = listing(folder)
    assert runs_as(get(folder)) == "one 3.0"
    assert listing(folder) == before
    edit_unseen(folder / "toy/__init__.py", "one", "two")
    assert runs_as(get(folder)) == "two 3.0"


def test_a_project_that_does_not_build_is_used_as_it_stands_and_says_so(tmp_path):
    folder, said = project(tmp_path / "checkout", "one"), []
    package(folder / "toy", "one", "__version__ = '2.0'")
    (folder / "backend.py").write_text("raise RuntimeError('the assets are missing')")
    assert runs_as(install(TOY, str(folder), said.append)) == "one 2.0"
    assert any("does not build" in line and "the assets are missing" in line for line in said)


@pytest.mark.parametrize(
    ("inner", "spec"), [("a/toy", "a"), ("a/toy", "a/toy"), ("b", "b"), ("c/src/toy", "c")]
)
def test_a_bare_folder_is_left_alone_and_never_stale(tmp_path, inner, spec):
    folder = package(tmp_path / inner, "one", "__version__ = '2.0'")
    assert runs_as(get(spec)) == "one 2.0"
    edit_unseen(folder / "__init__.py", "one", "two")
    assert runs_as(get(spec)) == "two 2.0"
    assert os.listdir(folder) == ["__init__.py"]


def test_a_bare_folder_has_its_own_version(tmp_path):
    package(tmp_path / "site/toy", "one")
    assert get("site").version == "1.0+unknown"
    (tmp_path / "site/toy_store-2.0.dist-info").mkdir()
    assert get("site").version == "2.0"
    package(tmp_path / "site/toy", "one", "__version__: str = '7.0.dev1'")
    assert runs_as(get("site")) == "one 7.0.dev1"


def test_git_urls_and_refs(tmp_path, monkeypatch):
    folder = project(tmp_path / "repository", "one")
    git(folder, "init", "-qb", "main")
    first = commit(folder)
    assert runs_as(get(f"git+file://{folder}@main")) == "one 3.0"
    package(folder / "toy", "two")
    commit(folder)
    package(folder / "toy", "not committed")
    before = listing(folder)
    monkeypatch.chdir(folder / "toy")
    url = f"git+file://{folder}"
    wanted = {f"{url}@main": "two", url: "two", f"{url}@{first}": "one", "main": "two", "HEAD~1": "one"}
    assert {spec: runs_as(get(spec)).split()[0] for spec in wanted} == wanted
    assert listing(folder) == before
    with pytest.raises(HarnessError, match="no branch, tag or commit gone"):
        get(f"{url}@gone")


def test_with_no_pin_the_current_folder_comes_last(tmp_path):
    package(tmp_path / "pytest", "a wrong copy")
    found = get(target=Target("pytest", "pytest"))
    assert (found.package_dir, found.version) == (
        str(Path(pytest.__file__).resolve().parent),
        pytest.__version__,
    )
    (tmp_path / "single.py").write_text("WORD = 'mine'")
    found = get(target=Target("single", "single"))
    assert runs_as(found, "import single; print(single.WORD)") == "mine"
    changed = mutated(found, Mutant("m", [("single.py", "mine", "ours")], ""), tmp_path / "m")
    assert runs_as(changed, "import single; print(single.WORD)") == "ours"


def test_with_no_target_only_an_interpreter_will_do():
    assert (get(target=None).python, get(target=None).version) == (sys.executable, "0")
    with pytest.raises(HarnessError, match="target=Target"):
        get(".", None)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("toy-store==9", "could not install toy-store==9"),
        ("toy-store>9", "could not find"),
        ("toy-base", "is not a release of toy-store"),
        ("--help", "is not a release of toy-store"),
        ("./absent", "is not a release of toy-store"),
        ("./toy-store", "holds no package named toy"),
        ("toy-store", "could mean two things"),
        ("toy_store-1.0-py3-none-any.whl", "is not a wheel"),
        (sys.executable, "can't import toy"),
    ],
)
def test_bad_specs(spec, message, tmp_path):
    (tmp_path / "toy-store").mkdir()
    (tmp_path / "toy_store-1.0-py3-none-any.whl").write_text("half a download")
    with pytest.raises(HarnessError, match=message):
        get(spec)


@pytest.mark.parametrize("lost", [cache.READY, "venv/bin/python", "**/toy/__init__.py", "**/toy_base.py"])
def test_a_broken_environment_heals_once_for_runs_that_meet(lost):
    first, said = get(), []
    next(Path(first.python).parents[2].glob(lost)).unlink()
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(lambda _: install(TOY, None, said.append), range(3))) == {first}
    assert len(said) == 1
    assert runs_as(first) == "v1.0 1.0"


def test_a_tool_that_outlives_a_killed_run_keeps_the_lock(tmp_path):
    tool = f"kill -9 $PPID; sleep 0.5; touch {tmp_path}/entry/late {tmp_path}/ended"
    build = f"lambda: cache.run('', ['sh', '-c', {tool!r}])"
    script = f"from aftercrash.targets import cache; cache.built(cache.Path('entry'), {build}, bool)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    cache.built(tmp_path / "entry", dict, bool)
    assert (tmp_path / "ended").exists()
    assert os.listdir(tmp_path / "entry") == [cache.READY]


def test_a_mutant_shows_and_spares_the_original(tmp_path):
    original = get()
    for word in ("v1.1", "v1.2"):
        copy = mutated(original, Mutant("m", [("__init__.py", "v1.0", word)], ""), tmp_path / "m")
        assert runs_as(copy) == f"{word} 1.0"
        assert copy.digest != original.digest
    assert runs_as(original) == "v1.0 1.0"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("other.py", "SAME", ""), "2 times"),
        (("other.py", "?", ""), "0 times"),
        (("../x", "a", ""), "not in toy"),
    ],
)
def test_a_mutant_must_fit(edit, message, tmp_path):
    with pytest.raises(HarnessError, match=message):
        mutated(get(), Mutant("m", [edit], ""), tmp_path)


def test_releases_come_from_the_configured_index(index, monkeypatch):
    for name in ("UV_CONFIG_FILE", "UV_CACHE_DIR"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    assert releases(TOY) == ["1.0", "2.0"]


def test_relative_paths_in_variables_start_here_and_the_project_has_no_say(index, tmp_path, monkeypatch):
    bent = 'override-dependencies = ["toy-base==9", "toy-store==1.0"]\nrequired-version = "<0.1"'
    Path("pyproject.toml").write_text(f'[project]\nname = "mine"\nversion = "1"\n[tool.uv]\n{bent}\n')
    monkeypatch.delenv("UV_CONFIG_FILE")
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_FIND_LINKS", os.path.relpath(index))
    monkeypatch.setenv("UV_CACHE_DIR", "uv-cache")
    monkeypatch.setenv("AFTERCRASH_CACHE", "cache")
    assert runs_as(get("toy-store<3")) == "v2.0 2.0"
    assert (tmp_path / "uv-cache").is_dir()


def test_a_held_cache_lock_and_a_tool_that_hangs_are_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "PATIENCE", 0.2)
    with cache.locked(tmp_path / "entry"), pytest.raises(Unavailable, match="another process has held"):
        cache.built(tmp_path / "entry", dict, bool)
    with pytest.raises(HarnessError, match="timed out"):
        cache.run("", ["sleep", "60"])


@pytest.mark.parametrize("form", ["mirror", "file://{here}/mirror/"])
def test_a_program_comes_from_a_conda_mirror(form, tmp_path, monkeypatch):
    about = {"name": "toy-tool", "version": "1.0", "build": "0", "build_number": 0, "subdir": "noarch"}
    paths = {"paths_version": 1, "paths": [{"_path": "bin/tool", "path_type": "hardlink"}]}
    for name, text in {
        "package/bin/tool": "mirrored",
        "package/info/index.json": json.dumps(about),
        "package/info/paths.json": json.dumps(paths),
        "mirror/conda-forge/noarch/repodata.json": json.dumps(
            {"packages": {"toy-tool-1.0-0.tar.bz2": about}}
        ),
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    shutil.make_archive("mirror/conda-forge/noarch/toy-tool-1.0-0", "bztar", "package")
    monkeypatch.setenv("AFTERCRASH_CACHE", "cache")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", form.format(here=tmp_path))
    assert (programs.download("toy-tool 1.*", "bin/tool", print) / "bin/tool").read_text() == "mirrored"


def test_a_program_comes_from_the_first_suitable_folder(tmp_path, monkeypatch):
    for name, body in {"old": "echo v9.30.0", "broken": "echo v30.0; exit 1", "new": "echo v10.2.0"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "tool").write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name / "tool").chmod(0o755)
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tmp_path / name}")
    target = replace(TOY, programs=[Program("tool", "10.1", "unused")])
    assert get(target=target).bin_path == (str(tmp_path / "new"),)
    assert programs.local(Program("tool", "11", "unused")) is None


def test_a_broken_download_heals(tmp_path, monkeypatch):
    def unpack(spec, prefix, *_):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin/tool").write_text("whole")

    monkeypatch.setenv("AFTERCRASH_CACHE", str(tmp_path))
    monkeypatch.setattr(programs, "_install", unpack)
    tool = programs.download("tool 1.*", "bin/tool", print) / "bin/tool"
    tool.write_text("cut")
    programs.download("tool 1.*", "bin/tool", print)
    assert tool.read_text() == "whole"


def test_doctor_downloads_nothing_and_names_what_is_missing(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("AFTERCRASH_CACHE", str(tmp_path / "cache"))
    doctor()
    assert "libfaketime is downloaded on first use" in capsys.readouterr().out
    assert not (tmp_path / "cache").exists()
    shutil.copy(__file__, tmp_path / "cache")
    assert doctor() == 3
    assert "set AFTERCRASH_CACHE" in capsys.readouterr().out
