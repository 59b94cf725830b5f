"""One module for each value of `model.algorithm`, each with a `fit(problem) -> Solution`."""

from importlib import import_module

from stream_cluster.clustering.problem import Problem, Solution


def solve(problem: Problem) -> Solution:
    """Run the algorithm that the problem's options name. Only that one is imported."""
    algorithm = import_module(f"{__name__}.{problem.options.algorithm.replace('-', '_')}")
    solution: Solution = algorithm.fit(problem)
    return solution
