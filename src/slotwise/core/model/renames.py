"""The renames of one edit, and what they make of each name that a run holds.

Sentences that were already written, such as a run's `detail`, keep the names of their time.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from slotwise.core.model.notices import Notice
from slotwise.core.model.runs import ChainProgress, ResumePoint, Run
from slotwise.core.model.setup import Step


@dataclass(frozen=True, slots=True)
class Renames:
    """Tasks and chains that take other names. All happen at once, so two may swap."""

    new_names: Mapping[str, str]  # by old name
    first_run_ids: Mapping[str, int]  # by old name; earlier runs are orphans, and do not follow
    # By new name: where the runs of its earlier, deleted bearers go, so that they pass to nobody.
    retired_names: Mapping[str, str]

    def name_of(self, name: str, run_id: int | None = None) -> str:
        """What a definition is now called or, with `run_id`, one run of that name."""
        if name in self.new_names and (run_id is None or run_id >= self.first_run_ids[name]):
            return self.new_names[name]
        return self.retired_names.get(name, name)

    def steps(self, steps: tuple[Step, ...], deleted: Collection[str] = ()) -> tuple[Step, ...]:
        return tuple(replace(step, tasks=self._tasks(step.tasks, deleted)) for step in steps)

    def resume_point(self, point: ResumePoint, deleted: Collection[str] = ()) -> ResumePoint:
        return ResumePoint(point.step, self._tasks(point.done, deleted))

    def notice(self, notice: Notice) -> Notice:
        return replace(notice, name=notice.name and self.name_of(notice.name, notice.run_id))

    def progress(self, progress: ChainProgress) -> ChainProgress:
        deleted = progress.deleted
        return replace(
            progress,
            steps=self.steps(progress.steps, deleted),
            began_from=self.resume_point(progress.began_from, deleted),
            resume=progress.resume and self.resume_point(progress.resume, deleted),
            awaited={self.name_of(name, id): id for name, id in progress.awaited.items()},
            succeeded=list(self._tasks(progress.succeeded, deleted)),
            unused=list(self._tasks(progress.unused, deleted)),
            deleted=list(self._tasks(deleted, deleted)),
            failures=[
                replace(it, step=replace(it.step, name=self.name_of(it.step.name, it.step.run_id)))
                if it.status
                else it
                for it in progress.failures
            ],
        )

    def apply_to(self, run: Run) -> bool:
        """Rename the run, its chain and its steps. Returns whether any of them changed."""
        before = run.name, run.chain, run.progress
        name = self.name_of(run.name, run.id)
        if run.attempt and name != run.name:
            run.attempt.started_as = run.attempt.started_as or run.name
        run.name = name
        run.chain = run.chain and self.name_of(run.chain, run.parent_id)
        run.progress = run.progress and self.progress(run.progress)
        return (run.name, run.chain, run.progress) != before

    def _tasks(self, names: Collection[str], deleted: Collection[str]) -> tuple[str, ...]:
        return tuple(
            self.retired_names.get(name, name) if name in deleted else self.name_of(name)
            for name in names
        )
