from concurrent.futures import ThreadPoolExecutor

import pytest

from aftercrash.report.folder import Folder


def edited(file):
    Folder(file.parent).write(file.name, "ours")
    file.write_text("edited")


def linked(file):
    Folder(file.parent).write(file.name, "ours")
    file.symlink_to(file.rename(file.with_name("moved")))


@pytest.mark.parametrize(
    "obstruct",
    [
        edited,
        linked,
        lambda file: file.write_text("mine"),
        lambda file: file.mkdir(),
        lambda file: file.symlink_to("gone"),
    ],
)
def test_what_is_in_the_way_stays_and_the_other_name_is_reused(tmp_path, obstruct):
    obstruct(file := tmp_path / "a.md")
    before = file.lstat()
    assert [Folder(tmp_path).write("a.md", text) for text in ("one", "two")] == ["a.alt2.md"] * 2
    Folder(tmp_path).remove("a.md")
    assert (file.lstat().st_ino, file.lstat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert (tmp_path / "a.alt2.md").read_text() == "two"


def test_writers_of_different_things_at_once_get_a_name_each(tmp_path):
    def write(text):
        return Folder(tmp_path).write("a.md", text, about=text)

    texts = [str(number) for number in range(12)]
    with ThreadPoolExecutor(6) as pool:
        names = list(pool.map(write, texts))
    assert [(tmp_path / name).read_text() for name in names] == texts
    assert all(map(Folder(tmp_path).is_ours, names, texts))
