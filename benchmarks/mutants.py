"""How many small, plausible faults do the tests catch?

    python benchmarks/mutants.py --number 100 --seed 1 composite irt survey inference verbs

Each mutant changes one operator, number or function in a copy of the source. The test files that reach its line are
run on that copy, the quickest first. Survivors are printed, to be judged: some are equivalent to the original.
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
from collections import defaultdict
from copy import deepcopy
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


def passes(copy, *command, timeout=None):
    settings = {"PYTHONPATH": str(copy / "src"), "PYTHONDONTWRITEBYTECODE": "1"}
    try:
        done = subprocess.run(
            [sys.executable, "-m", *command], cwd=copy, env=os.environ | settings, capture_output=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        return False
    return done.returncode in (0, 5)  # 5: the file has only tests that are not run by default


def reach(copy, tests):
    """For each line of the source, the test files that run it, with their times."""
    found = defaultdict(list)
    for test in tests:
        start = time.perf_counter()
        if not passes(copy, "coverage", "run", "--source", "src", "-m", "pytest", "-x", test):
            sys.exit(f"{test} fails without a mutation.")
        seconds, data = time.perf_counter() - start, CoverageData(copy / ".coverage")
        data.read()
        for file in data.measured_files():
            for line in data.lines(file):
                found[Path(file), line].append((seconds, test))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", help="of src/scalegauge")
    parser.add_argument("--number", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tests", nargs="+", default=["tests"], help="only the test files in these folders")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder).resolve() / "copy"
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        files = sorted(file for each in args.folders for file in (copy / "src/scalegauge" / each).rglob("*.py"))
        chosen = random.Random(args.seed).sample([place for file in files for place in places(file)], args.number)
        tests = reach(copy, sorted(test for each in args.tests for test in (copy / each).rglob("test_*.py")))
        survivors = 0
        for path, node in chosen:
            source = path.read_text()
            path.write_text(mutated(source, node))
            lines = [each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.stmt)]
            statement = max(each.lineno for each in lines if each.lineno <= node.lineno)
            own = sorted(tests[path, node.lineno] or tests[path, statement])
            if all(passes(copy, "pytest", "-x", test, timeout=30 + 5 * seconds) for seconds, test in own):
                survivors += 1
                change = f"{ast.unparse(node)} -> {ast.unparse(changed(node))}"
                print(f"{path.relative_to(copy)}:{node.lineno}: {change[:200]}{' (never run)' * (not own)}", flush=True)
            path.write_text(source)
    print(f"{args.number - survivors} of {args.number} mutants were caught")


if __name__ == "__main__":
    main()
