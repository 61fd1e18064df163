#!/bin/sh
set -eu
cat >test_sample.py <<'END'
import subprocess
import pytest

@pytest.mark.parametrize("text", ["a", "b"])
def test_files(tmp_path, text):
    (tmp_path / "file").write_text(text)
    assert (tmp_path / "file").read_text() == text

def test_capture(capfd):
    subprocess.run(["echo", "hi"])
    assert capfd.readouterr().out == "hi\n"
END
python -m pytest -q >report
sed 's/ in [0-9.]*s.*//' report
ls .pytest_cache
