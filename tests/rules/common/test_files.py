import os
import signal
import stat
import subprocess
import sys

import pytest

from conjoin.rules import ConjoinError
from conjoin.rules.common.files import open_atomic_writer, read_text


def write_file(path, content=b"new"):
    with open_atomic_writer(path) as stream:
        stream.write(content)


def run_writer_process(path, then="", before="", **options):
    code = f"{before}\nfrom conjoin.rules.common.files import open_atomic_writer\n"
    code += f"with open_atomic_writer({str(path)!r}) as out:\n"
    return subprocess.run([sys.executable, "-c", f"{code} out.write(b'new'); out.flush(); {then}"], **options)


@pytest.fixture
def old_path(tmp_path):
    (tmp_path / "model.json").write_text("old")
    return tmp_path / "model.json"


def test_atomic_writer_keeps_only_old_file_when_disk_is_full(old_path):
    size_limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2, 2))"
    assert (
        f"ConjoinError: {old_path}: cannot be written"
        in run_writer_process(old_path, "", size_limit, capture_output=True, text=True).stderr
    )
    assert [(file.name, file.read_text()) for file in old_path.parent.iterdir()] == [("model.json", "old")]


def test_atomic_writer_keeps_old_file_after_sigkill(old_path):
    assert run_writer_process(old_path, "import os; os.kill(os.getpid(), 9)").returncode == -signal.SIGKILL
    assert old_path.read_text() == "old"


def test_atomic_writer_keeps_complete_content_of_last_concurrent_writer(old_path):
    with open_atomic_writer(old_path) as first:
        first.write(b"first, ")
        write_file(old_path, b"the second, which is longer")
        first.write(b"whole")
    assert [file.read_text() for file in old_path.parent.iterdir()] == ["first, whole"]


def test_atomic_writer_preserves_symlink_and_permissions(old_path):
    old_path.chmod(0o640)
    (link := old_path.with_name("link")).symlink_to(old_path.name)
    write_file(link)
    assert (link.is_symlink(), old_path.read_text(), stat.S_IMODE(old_path.stat().st_mode)) == (True, "new", 0o640)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_atomic_writer_preserves_owner_as_root(old_path):
    os.chown(old_path, 1234, 5678)
    write_file(old_path)
    assert (old_path.stat().st_uid, old_path.stat().st_gid) == (1234, 5678)


def test_atomic_writer_rejects_read_only_file(old_path, monkeypatch):
    old_path.chmod(0o444)
    monkeypatch.setattr(os, "access", lambda path, mode: bool(os.stat(path).st_mode & stat.S_IWUSR))  # Root too.
    with pytest.raises(ConjoinError, match="cannot be written .Permission denied"):
        write_file(old_path)
    assert old_path.read_text() == "old"


def test_atomic_writer_appends_to_redirected_stdout(old_path):
    with old_path.open("ab") as output:
        run_writer_process("/dev/stdout", "print(end='after')", "print(end=' before ')", stdout=output, check=True)
    assert old_path.read_text() == "old before newafter"


@pytest.mark.parametrize("name", ["absent/model.json", "loop", ".", "x" * 300], ids=lambda name: name[:9])
def test_atomic_writer_rejects_unwritable_path(name, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(ConjoinError, match="cannot be written"):
        write_file(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_read_text_decodes_each_supported_encoding(encoding, old_path):
    for unit in ("µg €", "Größe", *(() if encoding == "cp1252" else ("≥µg", "µgΩ"))):
        old_path.write_text(text := f'[columns.a]\nunit = "{unit}"\n', encoding)
        assert read_text(old_path) == text
