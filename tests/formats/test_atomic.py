import os
import stat
import subprocess
import sys

import pytest

import tensorjt as tjt
from tensorjt.atomic import replacing

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def _write(path, text, then_raise=None):
    with replacing(path) as temporary:
        temporary.write_text(text)
        if then_raise:
            raise then_raise


def test_the_target_changes_only_at_the_end(tmp_path):
    target = tmp_path / ("long" * 60 + ".csv")
    target.write_text("old")
    with replacing(target) as temporary:
        temporary.write_text("new")
        assert (temporary.parent, temporary.suffix) == (tmp_path, ".csv")
        assert target.read_text() == "old"
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new"]


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(KeyboardInterrupt, KeyboardInterrupt), (OSError(28, "No space left"), tjt.FormatError)],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, failure, seen):
    (tmp_path / "out").write_text("old")
    with pytest.raises(seen):
        _write(tmp_path / "out", "partial", failure)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(tjt.FormatError, match="folder"):
        _write(tmp_path, "new")


@posix_only
def test_permissions_and_links_are_kept(tmp_path):
    real, link, fresh, plain = (tmp_path / name for name in ["real", "link", "fresh", "plain"])
    real.touch()
    real.chmod(0o640)
    link.symlink_to(real)
    _write(link, "new")
    assert link.is_symlink()
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("new", 0o640)
    _write(fresh, "new")
    plain.touch()
    assert fresh.stat().st_mode == plain.stat().st_mode


@posix_only
def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        _write(tmp_path / "pipe", "new")
        assert reader.read() == "new"
    assert (tmp_path / "pipe").is_fifo()


@posix_only
def test_standard_output_that_is_appended_to_a_file(tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    code = "import tensorjt as t; t.save(t.example(), '/dev/stdout', 'bif')"
    with log.open("a") as output:
        subprocess.run([sys.executable, "-c", code], stdout=output, check=True)
    assert log.read_text().startswith("earlier\nnetwork")
