"""Reading files in a process of its own, under a cap on time and memory."""

import subprocess
import sys

import pytest

_PROGRAM = """
import resource, sys
import tensorjt
{setup}
with open("/proc/self/statm") as status:
    in_use = int(status.read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (in_use + {memory},) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[1:]:
    try:
        read(path)
        print("read")
    except tensorjt.TensorJTError as error:
        print(repr(error))
"""


def assert_refused(folder, setup, files, memory=2**29):
    """`setup` is code that defines `read(path)`. `files` is {name: (content, cause)}."""
    if sys.platform != "linux":
        pytest.skip("the cap on memory needs Linux")
    for name, (content, _) in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    program = _PROGRAM.format(setup=setup, memory=memory)
    command = [sys.executable, "-c", program, *(folder / name for name in files)]
    output = subprocess.check_output(command, text=True, timeout=180)
    for line, (name, (_, cause)) in zip(output.splitlines(), files.items(), strict=True):
        assert name in line, line
        assert cause in line, line
