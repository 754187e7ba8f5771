"""Commits, checked out into the cache. The user's own repository is only ever read."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from aftercrash.errors import HarnessError
from aftercrash.targets import cache, files

# A git hook sets these, and they would aim our commands at the user's work tree.
REDIRECTS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}


def git(folder: Path, *args: str | Path, failure: str = "git failed") -> str:
    env = {name: value for name, value in os.environ.items() if name not in REDIRECTS}
    return cache.run(failure, ["git", "-C", folder, *args], env=env | {"GIT_TERMINAL_PROMPT": "0"}).strip()


def commit_of(repository: Path, ref: str) -> str | None:
    with suppress(HarnessError):
        return git(repository, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    return None


def from_url(spec: str) -> Path:
    """The folder that `git+URL[@REF][#subdirectory=FOLDER]` names."""
    parts = urlsplit(spec.removeprefix("git+"))
    path, at, ref = parts.path.rpartition("@")
    path, ref = (path, ref) if at else (parts.path, "HEAD")
    url = f"{parts.scheme}://{parts.netloc}{path}" if parts.scheme else os.path.abspath(path)
    shown = cache.without_secrets(url)
    mirror = cache.place("git", Path(path).stem, shown)
    with cache.locked(mirror):
        # A branch or a tag may have moved; a commit can't have.
        if not (re.fullmatch("[0-9a-f]{40}", ref) and commit_of(mirror, ref)):
            git(mirror.parent, "init", "--quiet", "--bare", mirror)
            for abandoned in mirror.glob("**/*.lock"):
                abandoned.unlink()
            wanted = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
            if ref == "HEAD" or ref.startswith("refs/"):
                wanted, ref = [*wanted, f"+{ref}:refs/wanted"], "refs/wanted"
            git(mirror, "fetch", "--quiet", "--prune", "--", url, *wanted, failure=f"could not fetch {shown}")
        commit = commit_of(mirror, ref)
        if commit is None:
            raise HarnessError(f"{shown} has no branch, tag or commit {ref}")
        return checkout(mirror, commit) / parse_qs(parts.fragment).get("subdirectory", [""])[0]


def from_here(ref: str) -> Path | None:
    """The current project's folder as it stands at `ref`, if this is a checkout and has that ref."""
    here = Path.cwd()
    if (commit := commit_of(here, ref)) is None:
        return None
    top = Path(git(here, "rev-parse", "--show-toplevel"))
    root, inner = checkout(top, commit), here.relative_to(top)
    return next(
        (root / folder for folder in (inner, *inner.parents) if files.is_project(root / folder)), root
    )


def checkout(repository: Path, commit: str) -> Path:
    folder = cache.place("commits", commit[:12], commit)
    tree = folder / "tree"

    def build() -> dict[str, Any]:
        git(folder, "clone", "--quiet", "--no-checkout", "--", repository, tree)
        git(tree, "fetch", "--quiet", "--", repository, commit)
        git(tree, "checkout", "--quiet", "--detach", commit)
        return {"stamp": files.stamp(tree)}

    cache.built(folder, build, lambda facts: facts["stamp"] == files.stamp(tree))
    return tree


def description(project: Path) -> str:
    """The commit and nearest tag of a checkout, from which a build may take its version."""
    with suppress(HarnessError):
        if (project / ".git").exists():
            return git(project, "describe", "--tags", "--long", "--always")
    return ""


def lend_history(project: Path, copy: Path) -> None:
    """Make `copy` a checkout like `project`, for builds that take their version from tags."""
    if description(project) and (commit := commit_of(project, "HEAD")):
        git(copy.parent, "clone", "--quiet", "--shared", "--no-checkout", "--", project, copy)
        git(copy, "reset", "--quiet", commit)
