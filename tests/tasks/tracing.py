"""Runs tasks, and notes which of our functions ran before each file was written and which are in its fingerprint.

`python -m tests.tasks.tracing RESULT.json TASK...` writes for each file the functions that its fingerprint lacks.
"""

import ast
import functools
import json
import re
import sys
import threading
from pathlib import Path

import luigi

import tasks
from analysis.cache import fingerprints
from tasks.core import outputs, storage

ROOT = Path(tasks.__file__).parents[1]
OUR_FOLDERS = (f"{ROOT}/analysis/", f"{ROOT}/tasks/")

PLUMBING = re.compile(
    r"tasks\.(base|batch\.\w+|core\.(workflow|pieces|step|outputs|storage|parallel|session|settings|terminal)):.*"
    r"|analysis\.support\.(garbage_collector|progress):.*|tasks\.selection:SimulateEvents\.run"
)
"""These decide where and how a task runs. What they call is looked for all the same."""

COUNTED_BY_VALUE = re.compile(
    r"tasks\.core\.(project|wiring):.*|analysis\.cache\.fingerprints:.*|tasks\.core\.step:BoundStep\.config"
    r"|tasks\.[\w.]+:\w+\.(analysis|step_config|options|steps|requires|label|\w*fingerprints?|__init__)"
    r"|tasks\.[\w.]+:\w+\.(modify_param_values|create_branch_map|output|branch_output|merged_output|check_unchanged)"
    r"|tasks\.bins:BuildHistograms\.(search|parameters)_workspace"
    r"|analysis\.config\.\w+:(Analysis|Inputs)\.(where|path|all_datasets|all_eras|abcd_channels)"
    r"|analysis\.[\w.]+:sample_directions"
)
"""What these return is in the fingerprint, or only names a file. What they call is passed over too."""


@functools.cache
def top_level(file):
    return ast.parse(Path(file).read_bytes()).body


@functools.cache
def name_of(code):
    """Such as "analysis.binning.bins:Bins.assign", also for a function inside that one; None for a library's."""
    if not (code.co_filename.startswith(OUR_FOLDERS) and code.co_filename.endswith(".py")):
        return None
    module = ".".join(Path(code.co_filename).relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    member = code.co_qualname.partition(".<")[0]
    if member.startswith("<"):  # a lambda in a table
        statement = [node for node in top_level(code.co_filename) if node.lineno <= code.co_firstlineno][-1:]
        match statement:
            case [ast.Assign(targets=[ast.Name(id=member)]) | ast.AnnAssign(target=ast.Name(id=member))]:
                pass
    return f"{module}:{member}"


def is_start(code):
    return code.co_name in ("run", "merge") and re.fullmatch(r"tasks\.[\w.]+:[A-Z]\w*\.\w+", name_of(code) or "")


class Tracer:
    def __init__(self):
        self.settled = set()
        self.ran = set()
        self.written = {}
        self.hashed = {}

    def checksum(self, text, original=fingerprints.checksum):
        found = original(text)
        self.hashed[found[: fingerprints.DIGITS]] = text.decode()
        return found

    def __call__(self, frame, event, argument):
        code = frame.f_code
        if code in self.settled:
            return
        if name_of(code) is None:
            self.settled.add(code)
        elif code is storage.write.__code__:
            path = frame.f_locals[code.co_varnames[0]].path
            if outputs.CHECKSUMS not in path and self.is_work(frame):
                self.written[path] = set(self.ran)
        elif code is outputs.Output.read.__code__:  # what made an input has a part in the result too
            self.ran |= self.written.get(frame.f_locals["self"].path, set())
        elif is_start(code) and not self.is_work(frame.f_back):
            self.settled = {known for known in self.settled if name_of(known) is None}
            self.ran = {name_of(code)}
        elif self.is_work(frame):
            self.ran.add(name_of(code))
            if not is_start(code):  # called through super() here, it may start the next task
                self.settled.add(code)

    def is_work(self, frame):
        """Whether a task's `run` or `merge` has called it, other than through an import or what counts by value."""
        while frame:
            code = frame.f_code
            if code.co_name == "<module>" or COUNTED_BY_VALUE.fullmatch(name_of(code) or ""):
                return False
            if is_start(code) and not PLUMBING.fullmatch(name_of(code)):
                return True
            frame = frame.f_back
        return threading.current_thread() is not threading.main_thread()

    def in_fingerprint(self, path):
        """The names of the code that has entered a path's fingerprints, or those that they were made of."""
        pending, seen, names = ["/".join(path.split("/")[-2:])], set(), set()
        while pending:
            text = pending.pop()
            names.update(re.findall(r'"((?:analysis|tasks)[\w.]*:[\w.<>]+)"', text))
            found = set(re.findall(r"(?<![0-9a-f])[0-9a-f]{16}(?![0-9a-f])", text)) - seen
            seen |= found
            pending += [self.hashed.get(part, "") for part in found]
        return names

    def result(self):
        lacking = {}
        for path, ran in self.written.items():
            counted = self.in_fingerprint(path)
            lacking[path] = []
            for name in sorted(ran):
                whole_class = re.sub(r"(:\w+)\..*", r"\1", name)
                if not ({name, whole_class} & counted or PLUMBING.fullmatch(name)):
                    lacking[path].append(name)
        selected = next(path for path in self.written if "/SelectEvents/chunks/" in path)
        ran = set().union(*self.written.values())
        return {"lacking": lacking, "ran": sorted(ran), "in_selection": sorted(self.in_fingerprint(selected))}


def main(result, *families):
    tracer = Tracer()
    fingerprints.checksum = tracer.checksum
    wanted = []
    for task in (getattr(tasks, family) for family in families):
        wanted.append(task(calculator="asymptotic") if hasattr(task, "calculator") else task())
    sys.settrace(tracer)
    threading.settrace(tracer)
    assert luigi.build(wanted, local_scheduler=True, workers=1)
    sys.settrace(None)
    Path(result).write_text(json.dumps(tracer.result()))


if __name__ == "__main__":
    main(*sys.argv[1:])
