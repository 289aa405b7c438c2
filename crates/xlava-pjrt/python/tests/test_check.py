"""`python -m xlava check`"""

import json
import subprocess
import sys


def check(*arguments):
    command = [sys.executable, "-m", "xlava", "check", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_a_right_device_passes():
    done = check("--only", "arithmetic/f32", "--json", "--verbose")
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"], report["programs"]) == (0, True, 1)
    assert "arithmetic/f32, portable target" in done.stderr


def test_an_unknown_device_fails():
    done = check("--device", "abacus")
    assert done.returncode == 1 and "abacus" in done.stderr
