"""A batch of 200 small pairs: its throughput on one core and on two, on Dask, and after kills.

    python benchmarks/batch.py [PAIRS] [options of `register batch`, such as --no-pictures]

Each run is the whole command, with its start-up. The cluster listens on loopback only.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from distributed import LocalCluster

import register

DATA = Path(__file__).parents[1] / "data"
REGISTER = [sys.executable, "-c", "from register_cli.main import run; run()"]


def write_targets(folder, count):
    """Write the sample outline's target under random affine maps."""
    shape, random = register.read(DATA / "curve_target.vtk"), np.random.default_rng(0)
    folder.mkdir()
    for index in range(count):
        points = shape.points.copy()
        points[:, :2] = points[:, :2] @ (np.eye(2) + 0.05 * random.normal(size=(2, 2)))
        register.write(replace(shape, points=points, dataset=None), folder / f"{index:03}.vtk")


def results(folder):
    return {path.parent.name: path.read_bytes() for path in folder.glob("*/deformed.vtk")}


def cpu_seconds():
    return os.times().children_user + os.times().children_system


def wait_for_results(folder, count, process):
    while len(list(folder.glob("*/batch.json"))) < count:
        assert process.poll() is None, "the batch ended too soon"
        time.sleep(0.02)


def main(root, count, extra):
    write_targets(root / "targets", count)

    def start(name, *options, targets="targets"):
        arguments = [DATA / "curve_source.vtk", root / targets, "-o", root / name, *options]
        return subprocess.Popen([*REGISTER, "batch", *arguments, *extra])

    def timed(name, *options):
        began, spent = time.perf_counter(), cpu_seconds()
        assert start(name, *options).wait() == 0
        seconds = time.perf_counter() - began
        cost = f"{seconds:.1f} s, {cpu_seconds() - spent:.1f} s of CPU"
        print(f"{name}: {cost}, {count / seconds:.2f} pairs a second", flush=True)
        return seconds

    start("warm", "--threads", "1", targets="targets/000.vtk").wait()  # compiles the kernels
    ratio = timed("one core", "--threads", "1") / timed("two cores", "--threads", "2")
    print(f"two cores have {ratio:.2f} times the throughput of one (must: 1.6)", flush=True)

    process = start("killed and resumed")
    wait_for_results(root / "killed and resumed", count // 2, process)
    process.kill()
    process.wait()
    print(f"killed with {len(results(root / 'killed and resumed'))} pairs stored", flush=True)
    assert start("killed and resumed").wait() == 0

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        process = start("Dask with a worker killed", "--scheduler", cluster.scheduler_address)
        wait_for_results(root / "Dask with a worker killed", count // 2, process)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert process.wait() == 0

    expected = results(root / "one core")
    for name in ("two cores", "killed and resumed", "Dask with a worker killed"):
        same = len(results(root / name).items() & expected.items())
        print(f"{name}: {same} of {count} results equal those of one core, byte for byte")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:])
