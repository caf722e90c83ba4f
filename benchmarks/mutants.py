"""How many small, plausible faults do the tests catch?

    python benchmarks/mutants.py --number 100 --seed 1 composite irt survey inference responses sampling verbs

Each mutant changes one operator, number or function in a copy of the source. One run of the tests records which of
them reach each line, and only their files are run on the mutant. Survivors are printed, to be judged: some are
equivalent. It needs a system that can fork.
"""

import argparse
import ast
import importlib
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import redirect_stderr, redirect_stdout, suppress
from copy import deepcopy
from pathlib import Path

import pytest
from coverage import Coverage, CoverageData

ROOT = Path(__file__).parents[1]
PRELOADED = ["pandas", "scipy.stats", "hypothesis.strategies", "cyclopts"]  # so that no fork imports them again
FIRST = 8  # tests in the first round, which collects few files
OPERATORS = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.Pow: ast.Mult,
    ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq,
    ast.And: ast.Or, ast.Or: ast.And,
}  # fmt: skip
FUNCTIONS = {"sum": "mean", "mean": "sum", "max": "min", "min": "max", "maximum": "minimum", "minimum": "maximum"}
FUNCTIONS |= {"sqrt": "abs", "any": "all", "all": "any"}


def changed(node):
    """A faulty copy of the node, or None if it is of no kind that is mutated."""
    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) if type(op) in OPERATORS:
            field, value = "op", OPERATORS[type(op)]()
        case ast.Compare(ops=[op]) if type(op) in OPERATORS:
            field, value = "ops", [OPERATORS[type(op)]()]
        case ast.Attribute(attr=name) if name in FUNCTIONS:
            field, value = "attr", FUNCTIONS[name]
        case ast.Constant(value=number) if type(number) in (int, float):
            field, value = "value", number + 1 if type(number) is int else 2 * number or 1.0
        case ast.UnaryOp(op=ast.USub() | ast.Not() | ast.Invert()):
            return node.operand
        case _:
            return None
    copy = deepcopy(node)
    setattr(copy, field, value)
    return copy


def places(path):
    functions = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.FunctionDef)]
    nodes = dict.fromkeys(node for function in functions for line in function.body for node in ast.walk(line))
    return [(path, node) for node in nodes if changed(node)]


def mutated(source, node):
    class Swap(ast.NodeTransformer):
        def visit(self, each):
            same = type(each) is type(node) and ast.dump(each, include_attributes=True) == wanted
            return changed(each) if same else self.generic_visit(each)

    wanted = ast.dump(node, include_attributes=True)
    return ast.unparse(Swap().visit(ast.parse(source)))


def passes(arguments, plugin, seconds):
    """Whether the tests pass in a fork, within the CPU time. Raises if pytest could not run them."""
    if not (child := os.fork()):
        code = pytest.ExitCode.INTERNAL_ERROR
        try:
            os.setpgrp()
            resource.setrlimit(resource.RLIMIT_CPU, (int(seconds), int(seconds)))
            with Path("pytest.log").open("w", buffering=1) as log, redirect_stdout(log), redirect_stderr(log):
                code = pytest.main(["--tb=line", "--basetemp=temporary", *arguments], plugins=[plugin])
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with suppress(ProcessLookupError):
        os.killpg(child, signal.SIGTERM)  # the idle workers of a parallel map
    if code > pytest.ExitCode.INTERRUPTED:
        raise RuntimeError(Path("pytest.log").read_text())
    return code == pytest.ExitCode.OK


class Recorder:
    """A plugin that stores the lines and the CPU time of each test that passes. Lines run on import have no test."""

    def pytest_sessionstart(self):
        self.seconds, self.failed, self.coverage = {}, set(), Coverage("lines.coverage", source=["src"])
        self.coverage.start()

    def pytest_runtest_logstart(self, nodeid):
        self.coverage.switch_context(nodeid)
        self.start = sum(os.times()[:4])

    def pytest_runtest_logreport(self, report):
        self.seconds[report.nodeid] = sum(os.times()[:4]) - self.start
        self.failed |= {report.nodeid} if report.failed else set()

    def pytest_sessionfinish(self):
        self.coverage.stop()
        self.coverage.save()
        Path("seconds.json").write_text(json.dumps({k: v for k, v in self.seconds.items() if k not in self.failed}))


class Selection:
    """A plugin that runs the given tests, in their order."""

    def __init__(self, tests):
        self.tests = tests

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        collected = {item.nodeid: item for item in items}
        items[:] = [collected[test] for test in self.tests]


def file_of(test):
    return test.partition("::")[0]


def rounds(path, node, seconds):
    """The tests that could notice the mutant, in three lists: the likeliest and quickest come first."""
    data = CoverageData("lines.coverage")
    data.read()
    tests_at = defaultdict(list, data.contexts_by_lineno(str(path.resolve())))
    statements = [each.lineno for each in ast.walk(ast.parse(path.read_text())) if isinstance(each, ast.stmt)]
    reaching = set(tests_at[node.lineno] or tests_at[max(each for each in statements if each <= node.lineno)])
    reaching = {test for test in seconds if test in reaching or "" in reaching}
    lines = Counter(test for tests in tests_at.values() for test in tests)
    ranked = sorted(reaching, key=lambda test: (-(lines[test] ** 2) / (0.1 + seconds[test]), test))
    files = list(dict.fromkeys(map(file_of, ranked)))
    # A shared fixture or a cached result is recorded for its first user only, so its whole file follows.
    rest = [test for test in seconds if file_of(test) in files and test not in ranked[:FIRST]]
    rest.sort(key=lambda test: files.index(file_of(test)))
    near = [test for test in rest if test in reaching]
    return [tests for tests in (ranked[:FIRST], near, [test for test in rest if test not in near]) if tests]


def fate(path, node, seconds):
    """'caught', or how the mutant survived."""
    source, planned = path.read_text(), rounds(path, node, seconds)
    path.write_text(mutated(source, node))
    try:
        for tests in planned:
            if not passes(["-x", *set(map(file_of, tests))], Selection(tests), 30 + 3 * sum(map(seconds.get, tests))):
                return "caught"
    finally:
        path.write_text(source)
    return "survived" if planned else "never run"


def enter(copy):
    """Work in a copy of the project, and give each test's seconds. A copy that exists is used again."""
    if not copy.exists():
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    os.chdir(copy)
    os.environ |= {"PYTHONPATH": str(Path("src").resolve()), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    sys.path.insert(0, os.environ["PYTHONPATH"])
    for library in PRELOADED:
        importlib.import_module(library)
    if not Path("seconds.json").exists() and not passes([], Recorder(), 3600):
        print(f"Tests that fail without a mutation are left out:\n{Path('pytest.log').read_text()}", flush=True)
    sys.dont_write_bytecode = True  # a mutant's bytecode must not outlive it
    return json.loads(Path("seconds.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", help="of src/scalegauge")
    parser.add_argument("--number", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--copy", type=Path, help="keep the copy and its record here, for further samples")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        seconds, caught = enter(args.copy or Path(folder, "copy")), 0
        files = sorted(file for each in args.folders for file in Path("src/scalegauge", each).rglob("*.py"))
        chosen = random.Random(args.seed).sample([place for file in files for place in places(file)], args.number)
        for number, (path, node) in enumerate(chosen, 1):
            outcome = fate(path, node, seconds)
            caught += outcome == "caught"
            change = f"{ast.unparse(node)[:100]} -> {ast.unparse(changed(node))[:100]}"
            print(f"{number}. {outcome}: {path}:{node.lineno}: {change}", flush=True)
    print(f"{caught} of {args.number} mutants were caught")


if __name__ == "__main__":
    main()
