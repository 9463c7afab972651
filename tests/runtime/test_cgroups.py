"""Limits on memory and CPU time, in folders laid out as Linux lays them out."""

import math

import pytest

from tensorjt.system import cgroups, machine

UNLIMITED = 9223372036854771712


@pytest.fixture
def system(tmp_path, monkeypatch):
    def make(own, mounts, files):
        lines = [
            rf"{number} 1 0:1 {root} {tmp_path}/a\040b/{folder} rw shared:1 - {kind} none {options}"
            for number, (root, folder, kind, options) in enumerate(mounts)
        ]
        (tmp_path / "cgroup").write_text(own)
        (tmp_path / "mountinfo").write_text("\n".join(["9 1 0:1 / / rw - ext4  rw", *lines]))
        for name, content in files.items():
            (path := tmp_path / "a b" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")

    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    return make


def test_a_job_is_held_to_the_limits_of_its_ancestors(system):
    files = {
        "slurm/job/memory.max": 100_000,
        "slurm/job/memory.current": 70_000,
        "slurm/job/memory.stat": "anon 30000\nactive_file 15000\ninactive_file 25000",
        "slurm/job/cpu.max": "50000 100000",
        "slurm/job/step/memory.max": "max",
        "slurm/job/step/cpu.max": "max 100000",
        "slurm/memory.max": 900_000,
        "slurm/other/memory.max": 10,
    }
    system("0::/slurm/job/step\n", [("/", "", "cgroup2", "rw")], files)
    assert (machine.free_memory(), machine.cores()) == (70_000, 1)


@pytest.mark.parametrize("is_container", [False, True])
def test_version_1_has_a_hierarchy_for_each_controller(system, is_container):
    root, below = ("/docker/a", "") if is_container else ("/", "docker/a")
    mounts = [(root, name, "cgroup", f"rw,{name}") for name in ("memory", "cpu,cpuacct", "cpuset")]
    files = {
        "memory/memory.limit_in_bytes": UNLIMITED,
        f"memory/{below}/memory.limit_in_bytes": 80_000,
        f"memory/{below}/memory.usage_in_bytes": 30_000,
        f"memory/{below}/memory.stat": "inactive_file 1\ntotal_inactive_file 10000",
        f"cpu,cpuacct/{below}/cpu.cfs_quota_us": 150_000,
        f"cpu,cpuacct/{below}/cpu.cfs_period_us": 100_000,
        f"cpu,cpuacct/{below}/b/cpu.cfs_quota_us": -1,
        f"cpu,cpuacct/{below}/b/cpu.cfs_period_us": 100_000,
    }
    system("5:cpuset:/\n4:memory:/docker/a\n3:cpu,cpuacct:/docker/a/b\n0::/\n", mounts, files)
    assert (machine.free_memory(), cgroups.cpu_quota()) == (60_000, 1.5)


def test_a_container_with_its_own_namespace_is_the_root(system):
    system("0::/\n", [("/", "", "cgroup2", "rw")], {"memory.max": 5000, "memory.high": 4000})
    assert (machine.free_memory(), cgroups.cpu_quota()) == (4000, math.inf)


def test_a_system_without_control_groups_has_no_limits(system):
    assert cgroups.free_memory() == cgroups.cpu_quota() == math.inf
    assert machine.free_memory() > 1e6
