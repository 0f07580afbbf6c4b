"""The engine among threads, forks, odd installs and older processors."""

import os
import platform
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

import register
from register import engine

PRELUDE = """
import torch
from register import engine
from register.engine.jit import on_compile

torch.manual_seed(0)
torch.set_num_threads(2)
x, y, b = torch.randn(3, 1500, 3)

def total():
    return engine.kernel_sum(engine.gaussian(0.5), x, y, b)

def check(function):
    found = function()
    with engine.use_backend("tiled"):
        torch.testing.assert_close(found, function(), rtol=1e-4, atol=1e-4)
"""
ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def run(script, cwd=None, **variables):
    """Run a script in a new interpreter, and return what it prints. None unsets a variable."""
    environment = {k: str(v) for k, v in (os.environ | variables).items() if v is not None}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_results_do_not_depend_on_the_number_of_threads():
    x, y, b = torch.randn(3, 1777, 3)
    results = []
    for count in 1, 2, 7:
        with engine.engine_threads(count):
            total = engine.kernel_sum(engine.gaussian(0.5), x, y, b)
            results.append(torch.column_stack([total, engine.softmin(0.1, 2, x, y, b[:, 0])]))
    assert all(result.equal(results[0]) for result in results)


@ON_LINUX
def test_threads_follow_torch_the_caller_and_the_affinity():
    script = """
        import os, threading
        from threadpoolctl import threadpool_info, threadpool_limits
        from register.engine.threads import over_rows

        def used():
            seen = set()
            over_rows(lambda *_: seen.add(threading.get_ident()), 10**4, 10**4)
            return len(seen)

        def blas():
            return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

        cores = min(2, engine.usable_cores())
        threadpool_limits(2, "blas")
        with engine.engine_threads():
            assert (used(), torch.get_num_threads(), blas()) == (cores, 1, {1})
            with engine.engine_threads(1), engine.engine_threads():
                assert used() == 1
            assert (used(), torch.get_num_threads()) == (cores, 1)
        assert (used(), torch.get_num_threads(), blas()) == (cores, 2, {2})
        torch.set_num_threads(1)
        assert used() == 1
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        with engine.engine_threads(8):
            assert used() == 1
    """
    run(script)


def test_threads_may_race_to_compile_and_a_second_process_compiles_nothing(tmp_path):
    script = """
        from concurrent.futures import ThreadPoolExecutor

        compilations = []
        with on_compile(lambda: compilations.append(1)), ThreadPoolExecutor(6) as pool:
            results = list(pool.map(lambda _: total(), range(24)))
        assert all(result.equal(results[0]) for result in results)
        check(total)
        print(bool(compilations))
    """
    assert run(script, NUMBA_CACHE_DIR=tmp_path) == "True"
    assert run(script, NUMBA_CACHE_DIR=tmp_path) == "False"


@ON_LINUX
def test_a_forked_child_works_after_its_parent_has_used_threads():
    script = """
        import multiprocessing

        def work(_):
            torch.ones(2_000_000).exp().sum()  # on torch's own threads
            torch.ones(300, 300) @ torch.ones(300, 300)
            return total().tolist()

        def in_child(_):
            found = work(_)
            torch.set_num_threads(2)  # so that the engine's pool is needed too
            assert total().tolist() == found
            torch.set_num_threads(1)
            return found

        expected = work(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(in_child, range(4)).get(60) == [expected] * 4, work(0) == expected)
    """
    assert run(script) == "True True"


def test_a_read_only_install_with_no_home_works(tmp_path):
    # Permissions do not stop root, but a plain file where a folder is needed does.
    package = tmp_path / "register"
    shutil.copytree(
        Path(register.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    (tmp_path / "file").touch()
    nowhere = tmp_path / "file" / "home"
    script = "import register.losses; check(total); print(engine.__file__)"
    printed = run(script, tmp_path, HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR=None)
    assert Path(printed).is_relative_to(package)
    assert not list(tmp_path.rglob("*.nbi"))


@ON_LINUX
def test_memory_does_not_grow_with_the_number_of_pairs():
    script = """
        import re

        torch.set_num_threads(1)

        def peak_megabytes(backend, count):
            x, y, b = torch.rand(3, count, 3)
            x.requires_grad_()
            with engine.use_backend(backend):
                engine.kernel_sum(engine.gaussian(0.5), x, y, b).sum().backward()
                engine.softmin(0.1, 2, x, y, b[:, 0]).sum().backward()
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

        before = max(peak_megabytes("numba", 700), peak_megabytes("tiled", 700))
        print(max(peak_megabytes("numba", 20_000), peak_megabytes("tiled", 6000)) - before)
    """
    assert float(run(script)) < 100  # one float32 for each of 6000² pairs is 137 MB


@pytest.mark.skipif(
    platform.machine() != "x86_64" or torch.backends.cpu.get_cpu_capability() == "DEFAULT",
    reason="needs AVX2",
)
def test_kernels_are_right_without_avx512(tmp_path):
    script = """
        check(total)
        check(lambda: engine.softmin(0.1, 1, x.double(), y.double(), b[:, 0].double()))
        from numba.core.registry import cpu_target
        print(cpu_target.target_context.codegen().magic_tuple()[1:])
    """
    features = "+sse2,+sse4.2,+avx,+avx2,+fma"
    printed = run(
        script, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=features, NUMBA_CACHE_DIR=tmp_path
    )
    assert printed == str(("haswell", features))
