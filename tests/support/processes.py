"""Run a script in another process."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

POSIX = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and limits")

# No file may grow past 1,000 bytes. A write then fails, as on a full disk.
FILL_THE_DISK = """
import resource, sys
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
"""
# The same write now kills the process, which has no chance to clean up.
DIE_IN_A_WRITE = f"""{FILL_THE_DISK}
import signal
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
"""


def start(*parts, **environment):
    """Start Python on a script made of `parts`, with more environment variables."""
    script = "\n".join(map(textwrap.dedent, parts))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", script], env=os.environ | environment, text=True, **pipes)


def output_of(process):
    output, errors = process.communicate(timeout=200)
    assert process.returncode == 0, errors
    return output.strip()


def python(*parts, **environment):
    """What the script prints. It must succeed."""
    return output_of(start(*parts, **environment))


def died_in_a_write(process):
    process.communicate(timeout=200)
    return process.returncode == -signal.SIGXFSZ
