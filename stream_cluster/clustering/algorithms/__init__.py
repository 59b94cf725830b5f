"""One module for each value of `model.algorithm`, each with a `fit(problem) -> Solution`."""

from importlib import import_module
from types import ModuleType

from stream_cluster.clustering.algorithms.problem import Problem, Solution
from stream_cluster.config import ModelConfig

_MODULES = {"kmeans": "kmeans.full", "minibatch-kmeans": "kmeans.minibatch"}


def module_of(options: ModelConfig) -> ModuleType:
    """The algorithm that the options name. Only that one is imported."""
    return import_module(f"{__name__}.{_MODULES.get(options.algorithm, options.algorithm)}")


def solve(problem: Problem) -> Solution:
    solution: Solution = module_of(problem.options).fit(problem)
    return solution
