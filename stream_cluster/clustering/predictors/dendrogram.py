"""The part of a hierarchical model's tree that is kept for drawing."""

from dataclasses import dataclass

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Dendrogram:
    """The last merges of a tree. Each of its L leaves is a branch that was formed before them."""

    merges: Floats  # (L - 1, 4), as SciPy writes them: two nodes, the height, the leaves below. Merge i is node L + i.
    leaf_shares: Floats  # (L,): the share of the rows in each leaf.
    leaf_clusters: Integers  # (L,): each leaf's cluster, as an index into the model's `ids`.

    def check(self, clusters: int) -> None:
        """Raise ValueError unless this is a tree whose leaves belong to that many clusters."""
        leaves = self.leaf_shares.size
        shapes = (self.merges.shape, self.leaf_shares.shape, self.leaf_clusters.shape)
        if shapes != ((leaves - 1, 4), (leaves,), (leaves,)):
            raise ValueError("the dendrogram's arrays do not match in shape")
        children = self.merges[:, :2]
        joins_each_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * leaves - 2))
        if not joins_each_once or (children >= leaves + np.arange(leaves - 1)[:, None]).any():
            raise ValueError("the dendrogram is not a tree")
        if self.leaf_clusters.min() < 0 or self.leaf_clusters.max() >= clusters:
            raise ValueError("the dendrogram names a cluster that the model does not have")
