"""Measure atlases: python benchmarks/atlas.py DATA_FOLDER [PART]...

The parts are memory, cohort, teeth, modes and growth; all by default.
The folder is laid out as docs/benchmarks.md says. Everything runs on one thread.
"""

import csv
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.distance import pdist, squareform

import register
from register import population
from register.deformation import shoot
from register.engine import gaussian

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from synthetic import bent, error, gap, outline, size


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, threads=1, **options), time.process_time() - start


def cohort(data):
    paths = sorted(data.glob("cohort/*.vtk"))
    population.atlas(paths[:2], quality="draft", threads=1)  # loads the kernels
    single = np.mean([timed(register.fit, paths[0], p, model="geodesic")[1] for p in paths[1::3]])
    study, seconds = timed(population.atlas, paths)
    gaps = [gap(study.deformed(path.stem), register.read(path)) for path in paths]
    print(f"cohort: mean surface {np.mean(gaps):.3f}%, in {seconds / single:.1f} single fits")
    other = population.atlas(paths, start=paths[9], threads=1)  # the most unusual subject
    print(f"  another start moves the template by {gap(other.template, study.template):.2f}%")


def teeth(data):
    with (data / "teeth" / "taxa.csv").open() as file:
        genus = {row["id"]: row["genus"] for row in csv.DictReader(file)}
    study = population.atlas(
        sorted(data.glob("teeth/*.ply")), any_pose=True, allow_mirror=True, threads=1
    )
    labels = np.array([genus[name] for name in study.names])
    apart = squareform(pdist(study.scores)) + np.diag(np.full(len(labels), np.inf))
    right = (labels[apart.argmin(axis=1)] == labels).sum()
    print(f"teeth: the nearest neighbour has the same genus for {right} of {len(labels)}")


def shot(shape, amounts):
    """Shoot along a mix of two fixed momenta, with a kernel that the atlas does not have."""
    centre, scale = shape.points.mean(axis=0), size(shape.points)
    x, rng = torch.from_numpy((shape.points - centre) / scale), np.random.default_rng(0)
    q = x[rng.choice(len(x), 12, replace=False)]
    p = torch.from_numpy(0.025 * rng.normal(size=(12, 3, 2)) @ np.array(amounts))
    return shape.with_points(centre + scale * shoot(gaussian(0.15), q, p, 20).push(x).numpy())


def modes(data):
    base = register.read(data / "cohort" / "hippocampus-01.vtk")
    amounts = np.random.default_rng(1).normal(size=(10, 2)) * [0.6, 0.4]
    study = population.atlas([shot(base, row) for row in amounts], threads=1)
    print(f"modes: two known modes explain {study.model.explained[:2].sum():.1%} of the variance")


def growth(data):
    base = register.read(data / "cohort" / "hippocampus-01.vtk")
    times = [0, 0.25, 0.75, 1]
    study = population.atlas([shot(base, [t, 0]) for t in times], threads=1)
    regression = population.regress(study, times)
    print(f"growth: vertices move by {error(base.points, shot(base, [1, 0]).points):.1f}% in all")
    for t in 0.5, 1.25:
        miss = error(regression.predict(t).points, shot(base, [t, 0]).points)
        print(f"  the prediction for time {t} misses them by {miss:.2f}%")
    other = register.read(data / "cohort" / "hippocampus-07.vtk")
    norms = population.transport(base, shot(base, [1, 0]), other, threads=1).report["kernel_norm"]
    print(f"  transport changes the kernel norm by {abs(norms['after'] / norms['before'] - 1):.3%}")


def memory(_):
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{number}.vtk") for number in range(32)]
        for path, bend in zip(paths, np.random.default_rng(0).normal(0, 0.05, 32), strict=True):
            register.write(bent(outline(30_000), bend), path)
        for count in 4, 8, 32:
            output = Path(scratch, f"of {count}")
            population.atlas(paths[:count], output, quality="draft", pictures=False, threads=1)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts KiB
            print(f"memory: the peak is {peak:.0f} MiB with {count} subjects", flush=True)


if __name__ == "__main__":
    for part in memory, cohort, teeth, modes, growth:
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(Path(sys.argv[1]))
