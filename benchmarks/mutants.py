"""How many small, plausible faults do the tests catch?

    python benchmarks/mutants.py --number 100 --seed 1 composite irt survey inference verbs

Each mutant changes one operator, number or function in a copy of the source. The test files that reach its line are
run on that copy, first those that run most of its file. Survivors are printed, to be judged: some are equivalent.
"""

import argparse
import ast
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from pathlib import Path

from coverage import CoverageData

ROOT = Path(__file__).parents[1]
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


def run(copy, source, *command, timeout=None):
    """Whether the command passes; None if its time runs out."""
    settings = os.environ | {"PYTHONPATH": str(source)}
    try:
        done = subprocess.run(
            [sys.executable, "-m", *map(str, command)], cwd=copy, env=settings, capture_output=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        return None
    return done.returncode in (0, 5)  # 5: the file has only tests that are not run by default


def reach(copy, test):
    """The seconds that a test file takes, and the lines that it runs in each file of the source."""
    start, record = time.perf_counter(), test.with_suffix(".coverage")
    if not run(copy, copy / "src", "coverage", "run", "--data-file", record, "--source", "src", "-m", "pytest", test):
        sys.exit(f"{test} fails without a mutation.")
    data = CoverageData(record)
    data.read()
    return time.perf_counter() - start, {Path(file): set(data.lines(file)) for file in data.measured_files()}


def fate(copy, reached, patience, path, node):
    """'caught', or how the mutant survived."""
    text, start = path.read_text(), time.perf_counter()
    statements = [each.lineno for each in ast.walk(ast.parse(text)) if isinstance(each, ast.stmt)]
    lines = {node.lineno, max(each for each in statements if each <= node.lineno)}
    tests = [(-len(own[path]), seconds, test) for test, (seconds, own) in reached.items() if own[path] & lines]
    with tempfile.TemporaryDirectory() as folder:
        source = shutil.copytree(copy / "src", Path(folder, "src"))
        (source / path.relative_to(copy / "src")).write_text(mutated(text, node))
        for _, seconds, test in sorted(tests, key=lambda each: each[0] / each[1] ** 0.2):
            if time.perf_counter() - start > patience:
                return "not caught in time"
            if not run(copy, source, "pytest", "-x", test, timeout=30 + 3 * seconds):
                return "caught"
    return "survived" if tests else "never run"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", help="of src/scalegauge")
    parser.add_argument("--number", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tests", nargs="+", default=["tests"], help="only the test files in these folders")
    parser.add_argument("--patience", type=float, default=600, help="seconds, after which a mutant counts as alive")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(args.jobs) as threads:
        copy = shutil.copytree(ROOT, Path(folder).resolve() / "copy", ignore=shutil.ignore_patterns(".*"))
        files = sorted(file for each in args.folders for file in (copy / "src/scalegauge" / each).rglob("*.py"))
        chosen = random.Random(args.seed).sample([place for file in files for place in places(file)], args.number)
        tests = sorted(test for each in args.tests for test in (copy / each).rglob("test_*.py"))
        reached, caught = dict(zip(tests, threads.map(partial(reach, copy), tests), strict=True)), 0
        fates = threads.map(partial(fate, copy, reached, args.patience), *zip(*chosen, strict=True))
        for number, ((path, node), outcome) in enumerate(zip(chosen, fates, strict=True), 1):
            caught += outcome == "caught"
            if outcome != "caught":
                change = f"{ast.unparse(node)} -> {ast.unparse(changed(node))}"
                print(f"{number}. {path.relative_to(copy)}:{node.lineno}: {change[:200]} ({outcome})", flush=True)
    print(f"{caught} of {args.number} mutants were caught")


if __name__ == "__main__":
    main()
