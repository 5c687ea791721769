"""Buffers of more than 2^31 elements, which the benchmark checks element by element."""

import json

import pytest
from command_support import ringlet

COUNT = 2**31 + 2**20 + 6


@pytest.mark.parametrize(
    ("collective", "transport", "algorithm"),
    [
        ("allreduce", "shm", "auto"),
        ("allreduce", "tcp", "ring"),
        ("broadcast", "shm", "auto"),
        ("allgatherv", "shm", "auto"),
        ("sendrecv", "shm", "auto"),
    ],
)
def test_more_than_2_to_the_31_elements(tmp_path, collective, transport, algorithm):
    flags = f"--ranks 2 -d int8 -b {COUNT} -e {COUNT} -n 1 -w 0 -J {tmp_path}/out.json".split()
    settings = {"RINGLET_TRANSPORT": transport, "RINGLET_ALGORITHM": algorithm}
    # Page faults take most of the time.
    settings["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
    result = ringlet("bench", collective, *flags, env=settings, timeout=240)
    if "of memory available" in result.stderr:
        pytest.skip(result.stderr.strip())
    assert result.returncode == 0, result.stderr
    report = json.loads((tmp_path / "out.json").read_text())
    assert (report["results"][0]["size"], report["wrong"]) == (COUNT, 0)
