"""A failed job asks for more of what it has lacked, and of nothing else. The grid tests show real failures."""

import pytest

from tasks.batch.sizing import Request


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        ("Job has gone over cgroup memory limit of 2048 megabytes.", (2000, 60)),
        ("OUT_OF_MEMORY (OutOfMemory)", (2000, 60)),
        ("Detected 1 oom_kill event in StepId=7.batch.; FAILED (NonZeroExitCode)", (2000, 60)),
        ("The job exceeded allowed job duration of 00:01:00", (1000, 120)),
        ("Job removed by SYSTEM_PERIODIC_REMOVE due to wall time exceeded allowed max.", (1000, 120)),
        ("LRMS error: (271) job killed: wall", (1000, 120)),
        ("LRMS error: (271) job killed: vmem", (2000, 120)),
        ("TIMEOUT (TimeLimit)", (1000, 120)),
        ("PENDING (QOSMaxWallDurationPerJobLimit)", (1000, 60)),
        ("RuntimeError: timeout; FAILED (NonZeroExitCode)", (1000, 60)),
    ],
)
def test_what_is_doubled(failure, expected):
    assert Request(1000, 60).after(failure) == expected
