"""Short texts on a few subjects."""

from itertools import product

_SUBJECTS = {
    "parcel": (
        ["My parcel", "The parcel I ordered", "A parcel from your shop"],
        ["has not been delivered", "is stuck with the courier", "never arrived", "was lost in shipping"],
    ),
    "password": (
        ["My password", "The new password", "The password for my login"],
        ["does not let me sign in", "needs a reset", "is rejected as invalid", "locks my account"],
    ),
    "printer": (
        ["My printer", "The office printer", "Our laser printer"],
        ["is out of toner", "has a paper jam", "smears ink on each page", "prints blank sheets"],
    ),
}
SUBJECTS = list(_SUBJECTS)


def tickets():
    """108 distinct texts with their subjects, which take turns."""
    columns = [
        [(f"{start} {end}{tail}", subject) for tail, start, end in product([".", " again.", " today!"], *parts)]
        for subject, parts in _SUBJECTS.items()
    ]
    return [ticket for turn in zip(*columns, strict=True) for ticket in turn]


TEXTS, TRUTH = map(list, zip(*tickets(), strict=True))


def assert_described(summary, clusters):
    """Each subject has one cluster among the labels of TEXTS, with the subject as its first keyword."""
    described = {cluster["id"]: cluster for cluster in summary["clusters"]}
    assert [described[cluster]["keywords"][0] for cluster in clusters] == TRUTH
    for cluster in described.values():
        assert all(text in TEXTS and cluster["keywords"][0] in text for text in cluster["texts"])
        assert len(cluster["texts"]) == 3
        assert cluster["distinctive"] == []
