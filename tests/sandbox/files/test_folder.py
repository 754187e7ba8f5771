"""A copy of a folder is put back exactly."""

from aftercrash.sandbox.files import folder


def test_modes_and_empty_files_come_back(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/empty").touch()
    (tmp_path / "inner/empty").chmod(0o666)
    before = folder.capture(str(tmp_path), {})
    (tmp_path / "inner").chmod(0o700)
    folder.restore(str(tmp_path), before)
    assert folder.capture(str(tmp_path), {}) == before
