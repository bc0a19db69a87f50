"""Tasks with branches: law workflows that end in a merge of what the branches wrote."""

import abc
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import law
import luigi
from law.workflow.base import BaseWorkflowProxy
from law.workflow.local import LocalWorkflowProxy

from analysis.cache.fingerprints import fingerprint
from analysis.errors import AnalysisError
from tasks.base import Task
from tasks.core import session, storage, terminal
from tasks.core.outputs import Output

Outputs = dict[Any, Output]


class MergingProxy(BaseWorkflowProxy):
    """What law runs in place of a whole workflow. With --branches only some are done, and nothing is merged."""

    def output(self) -> dict[str, Any]:
        """Return the files of all branches as `collection`, and those of the merge."""
        merged = {} if self.task.branches else self.task.merged_output()
        return law.util.DotDict(collection=self.task.collection, **merged)

    def complete(self) -> bool:
        """Return whether all files exist, and raise if a result is damaged."""
        with terminal.exit_on_error(), session.loading_with_one_thread():
            is_complete = super().complete()
            if is_complete:
                self.task.check_results()
            return is_complete

    def finish(self) -> None:
        """Merge what the branches wrote."""
        if not self.task.branches:
            self.task.merge()


class _LocalProxy(LocalWorkflowProxy, MergingProxy):
    """Runs the branches on this machine."""

    def requires(self) -> dict[str, Any]:
        return {**self.task.workflow_requires(), **self.task.required_branches()}

    def run(self) -> None:
        self.task.run_branches()
        self.finish()


class Workflow(Task, law.LocalWorkflow):
    """Subclasses give `create_branch_map`, `requires`, `branch_output` and `run`, and may add a merge."""

    workflow_proxy_cls = _LocalProxy
    local_workflow_require_branches = True
    exclude_index = True
    exclude_params_req = {"branch", "branches", "acceptance", "tolerance"}
    exclude_params_repr = {"effective_workflow"}

    @abc.abstractmethod
    def branch_output(self, item: Any) -> Outputs:
        """Return the files of the branch that works on this item; those of all branches share one folder."""

    def merged_output(self) -> Outputs:
        """Return the files that `merge` writes."""
        return {}

    def merge(self) -> None:
        """Write `merged_output`, once every branch is done."""

    def required_branches(self) -> dict[str, Any]:
        """Return the branches that, in a local run, luigi schedules."""
        return {"branches": self.get_branch_tasks()}

    def run_branches(self) -> None:
        """In a local run, do the branches that luigi does not schedule."""

    def output(self) -> Any:
        """Return the files of this branch."""
        if self.branch not in self.branch_map:
            raise AnalysisError(f"--branch {self.branch}: {self.task_family} has branches 0 to {max(self.branch_map)}")
        return self.as_workflow().branch_output(self.branch_data)

    @cached_property
    def collection(self) -> law.TargetCollection:
        """The files of all branches, by the number of the branch."""
        # law would create a task for each branch only to ask it for its output.
        targets = {branch: self.branch_output(item) for branch, item in self.branch_map.items()}
        if not targets:
            return law.TargetCollection({})
        return law.SiblingFileCollection(targets)

    def branch_outputs(self) -> Iterator[tuple[Any, Outputs]]:
        """Yield the item and the files of each branch."""
        for branch, item in self.branch_map.items():
            yield item, self.collection[branch]

    def workflow_requires(self) -> dict[str, Any]:
        """Return what must be done before any branch starts."""
        return {"inputs": type(self).requires(self)}  # law hands `self.requires` of a workflow to its proxy

    def input(self) -> Any:
        """Return the outputs of the tasks that it requires, for the workflow as for a branch."""
        return luigi.task.getpaths(type(self).requires(self))

    @cached_property
    def fingerprint(self) -> str:
        """The fingerprint of the branches' work, the merge and the inputs. A branch has that of its workflow."""
        if self.is_branch():
            return self.as_workflow().fingerprint
        branches = self.work_fingerprint(*self.steps())
        merge = self.work_fingerprint(method="merge")
        return fingerprint(self.task_family, (branches, merge), self.input())

    @property
    def title(self) -> str:
        """Its name in the log, where a branch is numbered from 1."""
        if self.is_branch():
            return f"{super().title} {self.branch + 1}/{len(self.branch_map)}"
        return super().title

    def results(self) -> list[storage.File]:
        """Return a branch's own files, or those of the merge."""
        if self.is_branch():
            return super().results()
        if self.branches:
            return []
        return list(self.merged_output().values())

    def tidy(self) -> None:
        """Sweep beside the files of all branches at once, which takes one listing of their folder."""
        if self.is_workflow():
            of_branches = [outputs for _, outputs in self.branch_outputs()]
            targets = law.util.flatten([of_branches, self.results()])
            storage.sweep(target for target in targets if isinstance(target, storage.File))

    def show(self) -> None:
        """Print the result of a branch, or of the merge."""
        if self.is_branch():
            super().show()
        elif not self.branches:
            self.show_merged()

    def show_merged(self) -> None:
        """Print the result of the whole workflow."""
        for target in self.results() or [self.collection.dir]:
            terminal.say(f"{self.task_family}: {target.abspath}")
