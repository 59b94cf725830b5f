"""One module for each value of `model.algorithm`. `config.algorithms` has the table of them."""

from importlib import import_module
from types import ModuleType

import numpy as np

from stream_cluster.clustering.algorithms.problem import Problem, Solution
from stream_cluster.config import ModelConfig


def module_of(options: ModelConfig) -> ModuleType:
    """The algorithm that the options name. Only that one is imported."""
    return import_module(f"{__name__}.{options.traits.module}")


def solve(problem: Problem) -> Solution:
    solution: Solution = module_of(problem.options).fit(problem)
    return solution


def require_room(options: ModelConfig, dimensions: int) -> None:
    """Refuse options whose model would be past the size limit, before there are any rows."""
    k = options.k if isinstance(options.k, int) else 0
    problem = Problem(np.broadcast_to(0.0, (k, dimensions)), np.ones(k), k, options, np.random.default_rng(0))
    problem.require_room_for_centres()
    if own_rule := getattr(module_of(options), "require_room", None):
        own_rule(problem)
