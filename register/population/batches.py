"""`register.population.batch`: many pairs, each fitted and stored as one pair is."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from register import io
from register.atomic import recover
from register.errors import FileError, OptionError, RegisterError
from register.fitting import fit, output_paths
from register.fitting.options import parsed
from register.fitting.pipeline import Progress
from register.losses import Loss
from register.outputs import check_writable, recorded
from register.paths import file_of
from register.population import folders, resuming, summary
from register.population.jobs import Input, Job, check_names, label, onto_each
from register.population.manifest import read_manifest
from register.population.summary import Outcome
from register.population.workers import cores_for, workers

PathLike = str | os.PathLike[str]


def batch(
    source: Any = None,
    targets: Iterable[PathLike] | Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    *,
    manifest: PathLike | None = None,
    loss: str | Loss = "sinkhorn",
    force: bool = False,
    pictures: bool = True,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[Outcome]:
    """Fit many pairs into folders under `output`, and write `summary.csv` and `index.html` there.

    A pair that fails does so alone. A pair that is already there, from the same inputs and
    options, is not fitted again. Returns an `Outcome` for each pair, in the order given.

    Parameters
    ----------
    source : a path, or any one shape that `register.fit` takes
    targets : paths of files or folders, or a dictionary of paths or shapes by name
    manifest : a table of pairs, in place of those two
    force : fit every pair again, even over results that were edited
    pictures : draw each pair's pictures and page
    scheduler : the address of a Dask scheduler, or a client, to use in place of local cores
    progress : called with the share of the pairs that have ended, and a line of text
    loss, **options : as for `register.fit`; `threads` is the total of local cores to use
    """
    if output is None:
        raise OptionError("a batch needs an output folder")
    # Whether a cluster has a GPU cannot be told from here.
    term, chosen = parsed(loss, options if scheduler is None else options | {"device": "auto"})
    jobs, folder = _jobs(source, targets, manifest), Path(output)
    read = [file_of(item) for job in jobs for item in job.inputs if isinstance(item, Path)]
    run = _Run(
        folder,
        settings=resuming.settings_of(loss, term, chosen),
        pictures=pictures,
        force=force,
        read=folders.inside(folder, [*read, *([Path(manifest)] if manifest else [])]),
    )
    summary.check(folder, force=force, inputs=run.read)
    outcomes = [run.found(job) for job in jobs]
    waiting = [index for index, outcome in enumerate(outcomes) if outcome.status == "pending"]

    def tell(ended: int) -> None:
        if progress:
            progress(ended / len(jobs), f"{ended} of {len(jobs)} pairs")

    work = partial(_fit_pair, {**options, "loss": loss, "threads": None}, pictures, Path.cwd())
    with workers(cores_for(chosen), scheduler, isolated=chosen.threads != 1) as team:
        summary.remove(folder)  # if this run is killed, no table of an earlier one must stand
        try:
            tell(ended := len(jobs) - len(waiting))
            for position, made in team.map(work, (jobs[index] for index in waiting)):
                outcomes[waiting[position]] = run.stored(jobs[waiting[position]], made)
                tell(ended := ended + 1)
        finally:
            summary.write(folder, outcomes)
    return outcomes


def _jobs(source: Any, targets: Any, manifest: PathLike | None) -> list[Job]:
    if manifest is not None and source is None and targets is None:
        jobs = read_manifest(Path(manifest))
    elif manifest is None and source is not None and (jobs := onto_each(source, targets or ())):
        io.load(source)  # without it every pair would fail
    else:
        raise OptionError("give a source and at least one target, or else a manifest")
    check_names([job.name for job in jobs], reserved=summary.FILES)
    return jobs


@dataclass(frozen=True)
class _Run:
    """The side of a batch that owns the output folder. Workers never write there."""

    folder: Path
    settings: dict[str, Any]
    pictures: bool
    force: bool
    read: list[Path]

    def found(self, job: Job) -> Outcome:
        """Return a pair's outcome before any fit: done earlier, bound to fail, or pending."""
        folder = self.folder / job.name
        paths = output_paths(folder, 1, pictures=self.pictures)
        try:
            recover(folder)
            stamp = resuming.stamp(self.settings, _fingerprints(job.inputs))
            if not self.force and resuming.is_done(folder, stamp, [path.name for path in paths]):
                return Outcome(job, folder, json.loads(paths[0].read_bytes()), reused=True)
            check_writable([*paths, folder / resuming.STAMP], force=True, inputs=self.read)
            if not self.force:
                resuming.check_no_work_is_lost(folder)
        except (RegisterError, OSError) as error:
            return self._failed(job, error)
        return Outcome(job, folder)

    def stored(self, job: Job, made: "_Made | Exception") -> Outcome:
        if isinstance(made, Exception):
            return self._failed(job, made)
        folder = self.folder / job.name
        try:
            if made.fingerprints != _fingerprints(job.inputs):
                raise FileError("an input changed during the fit, or differs on the worker")
            files = made.files | {resuming.STAMP: resuming.stamp(self.settings, made.fingerprints)}
            folders.put(folder, files, self.read)
        except RegisterError as error:
            return self._failed(job, error)
        return Outcome(job, folder, json.loads(files["report.json"]))

    def _failed(self, job: Job, error: Exception) -> Outcome:
        folder = self.folder / job.name
        cause = str(error) if isinstance(error, RegisterError) else repr(error)
        if resuming.STAMP in recorded(folder):
            cause += " (an earlier result is left in its folder)"
        return Outcome(job, folder, error=" ".join(cause.splitlines()))


@dataclass(frozen=True)
class _Made:
    fingerprints: list[str]  # of the inputs, as the worker found them
    files: dict[str, bytes]


def _fit_pair(options: dict[str, Any], pictures: bool, start: Path, job: Job) -> _Made:
    """Do a worker's part. Relative paths count from `start`, where the batch was begun."""
    inputs = [start / item if isinstance(item, Path) else item for item in job.inputs]
    fingerprints = _fingerprints(inputs)
    source, target, *marks = inputs
    try:
        result = fit(source, target, landmarks=(marks[0], marks[1]) if marks else None, **options)
    except FileError as error:  # name the file as the user did
        raise FileError(str(error).removeprefix(f"{start}{os.sep}")) from error
    result.report.update(source=label(job.source), target=label(job.target))
    return _Made(fingerprints, folders.files_of(result, pictures=pictures))


def _fingerprints(inputs: Iterable[Input]) -> list[str]:
    return list(map(resuming.fingerprint, inputs))
