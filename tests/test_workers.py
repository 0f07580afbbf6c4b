"""Workers in other processes: local ones, and a Dask cluster on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
import synthetic as make

import register
from register.engine import usable_cores
from register.population import batch
from register.population.task import WorkerError
from register.population.workers import workers

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")  # which comes with it
pytestmark = pytest.mark.skipif(
    os.name != "posix" or usable_cores() < 2, reason="needs signals and two cores"
)

PAIRS = 10
QUICK = {"quality": "draft", "pictures": False}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A folder with a source, targets, and their results from one process."""
    folder, source = tmp_path_factory.mktemp("study"), make.outline(60)
    (folder / "targets").mkdir()
    register.write(source, folder / "source.vtk")
    for index in range(PAIRS):
        target = replace(source, points=source.points * [1.1 + index / 50, 1])
        register.write(target, folder / "targets" / f"{index}.vtk")
    batch(folder / "source.vtk", [folder / "targets"], folder / "expected", threads=1, **QUICK)
    return folder


def results(folder):
    return {path.parent.name: path.read_bytes() for path in Path(folder).glob("*/deformed.vtk")}


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_local_workers_survive_errors_and_crashes_and_are_reused():
    def task(item):  # a closure, as a notebook would define it
        import torch

        print("noise")
        if item == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        return 1 / item, os.getpid(), torch.get_num_threads()

    with workers(2) as team:
        first = dict(team.map(task, [1, 0, "crash", 4]))
        assert (first[0][0], first[3][0]) == (1, 0.25)
        assert isinstance(first[1], ZeroDivisionError) and isinstance(first[2], WorkerError)

        endless = count(1)
        next(team.map(task, endless))
        assert next(endless) == 5  # only two for each worker were drawn

        again = [value for _, value in team.map(task, range(1, 50))]
        children = {psutil.Process(pid) for _, pid, _ in again}
        assert len(children) <= 2 and {threads for *_, threads in again} == {1}
        assert [child.net_connections() for child in children] == [[]] * len(children)
        assert next(team.map(task, [1]))[1][1] == os.getpid() != again[0][1]
    assert all(map(has_ended, children))


def test_a_killed_script_loses_nothing_and_leaves_no_worker(study, monkeypatch):
    monkeypatch.chdir(study)
    Path("script.py").write_text(  # with no guard against being imported
        "from register.population import batch\n"
        f"batch('source.vtk', ['targets'], 'killed', threads=2, **{QUICK})\n"
    )
    with subprocess.Popen([sys.executable, "script.py"]) as script:
        wait_until(lambda: len(results("killed")) >= 2 or script.poll() is not None)
        children = psutil.Process(script.pid).children()
        ports = psutil.Process(script.pid).net_connections()
        script.kill()
    wait_until(lambda: all(map(has_ended, children)))
    assert (len(children), ports) == (2, [])

    stored = results("killed")
    outcomes = batch("source.vtk", ["targets"], "killed", threads=1, **QUICK)
    assert {outcome.name for outcome in outcomes if outcome.reused} == stored.keys()
    assert results("killed") == results("expected") != stored


def test_dask_gives_the_same_results_though_a_worker_is_killed(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the workers' folder, which is not the client's
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        monkeypatch.chdir(study)
        victim = psutil.Process(cluster.workers[0].pid)

        def kill(share, _):
            if share == 2 / PAIRS:
                victim.kill()

        address = cluster.scheduler_address
        batch("source.vtk", ["targets"], "dask", scheduler=address, progress=kill, **QUICK)
        assert has_ended(victim)
    assert len(results("dask")) == PAIRS and results("dask") == results("expected")


def test_a_scheduler_that_is_not_there_is_named():
    import dask

    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(WorkerError, match=address), workers(scheduler=address):
            pass
