"""One module for each value of `model.algorithm`. `config.algorithms` has the table of them."""

from importlib import import_module
from types import ModuleType

from stream_cluster.clustering.algorithms.problem import Problem, Solution
from stream_cluster.config import ModelConfig


def module_of(options: ModelConfig) -> ModuleType:
    """The algorithm that the options name. Only that one is imported."""
    return import_module(f"{__name__}.{options.traits.module}")


def solve(problem: Problem) -> Solution:
    solution: Solution = module_of(problem.options).fit(problem)
    return solution
