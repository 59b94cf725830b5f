"""What a stored model holds. Users keep models for years, so this changes only together with FORMAT and a migration.

A model is the msgpack map `{"format": FORMAT, "model": Model}`, and with groups also `"groups": Groups`. No class here
is used at run time, so that renaming something there changes nothing here.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from stream_cluster.limits import MAX_FEATURES, MAX_MODEL_BYTES

FORMAT = 2

Count = Annotated[int, Meta(ge=0, le=2**53)]  # As far as every JSON reader keeps whole numbers exact.
Label = Annotated[int, Meta(ge=-1, le=2**53)]  # A cluster's id, or -1 for noise.
Share = Annotated[float, Meta(ge=0, le=1)]


class Array(Struct, array_like=True):
    """Little-endian float64, or int64 where a comment says so, in row order."""

    shape: Annotated[tuple[Annotated[int, Meta(ge=0, le=MAX_MODEL_BYTES)], ...], Meta(min_length=1, max_length=2)]
    data: bytes


class Embedder(Struct):
    name: str
    digest: str


class Inputs(Struct):
    numeric: int
    names: tuple[str, ...] | None
    categorical: tuple[str, ...]
    hash_buckets: int
    missing: Literal["reject", "mean"]
    vector_field: str | None
    missing_values: tuple[int | float | str, ...] = ()
    root: str | None = None
    dtype: Literal["float16", "float32", "float64"] | None = None
    titles: tuple[str, ...] | None = None
    text: str | None = None
    embedder: Embedder | None = None


class Category(Struct):
    name: str
    code: Annotated[int, Meta(ge=0, lt=2**48)]
    share: Annotated[float, Meta(gt=0, le=1)]


class Featurizer(Struct):
    inputs: Inputs
    categories: tuple[tuple[Category, ...], ...]  # For each categorical field, unless they are hashed.
    buckets: Annotated[int, Meta(ge=0, le=MAX_FEATURES)]
    dates: tuple[str, ...]


class Tails(Struct):
    low: Array
    high: Array
    step: Array


class Scaler(Struct):
    centre: Array
    spread: Array
    fill: Array | None
    logged: tuple[int, ...]
    unit: bool
    tails: Tails | None


class Centroids(Struct, tag="centroids"):
    centres: Array


class Prototypes(Struct, tag="prototypes"):
    centres: Array
    prototypes: Array
    owners: Array  # int64
    eps: Array | None


class Mixture(Struct, tag="mixture"):
    centres: Array
    log_weights: Array
    whiteners: Array


class Dendrogram(Struct):
    merges: Array
    leaf_shares: Array
    leaf_clusters: Array  # int64


class Profile(Struct):
    means: Array
    deviations: Array
    overall: Array
    features: Array | None  # int64


class TextProfile(Struct):
    terms: dict[str, Share]
    examples: tuple[str, ...]


class Change(Struct):
    kind: Literal["born", "died", "split", "merged", "returned"]
    before: tuple[Count, ...]
    after: tuple[Count, ...]


class Dormant(Struct):
    id: Count
    since: float
    events: Count
    share: Share


class Remembered(Struct):
    id: Count
    since: float
    events: Count
    landmarks: bytes
    radius: float
    was_merged: bool


class Anchor(Struct):
    id: Count
    place: bytes
    has_moved: bool


class Identity(Struct):
    ids: tuple[Count, ...]
    next_id: Count
    lineage: str
    names: tuple[tuple[Count, str], ...]
    dormant: tuple[Dormant, ...]
    remembered: tuple[Remembered, ...]
    changes: tuple[Change, ...]
    forked_at: Count | None
    anchors: tuple[Anchor, ...]


class Preprocessor(Struct):
    featurizer: Featurizer
    scaler: Scaler


class Reference(Struct, array_like=True):
    preprocessor: Count  # 0 for the model's own, and else counting from 1 among the baseline's.
    prototypes: Array
    owners: Array  # int64
    means: Array
    spreads: Array
    usual: Array
    units: Array
    ranges: Array
    values: Array
    scores: Array
    scale: float


Moment = tuple[float, Count]  # Seconds, and events.


class Baseline(Struct):
    preprocessors: tuple[Preprocessor, ...]
    main: Reference
    rows: Count
    strange: Count
    began: Moment
    renewed: Moment
    events: Count
    retained: tuple[tuple[Moment, Reference], ...]
    probation: tuple[tuple[Label, Moment, Share, Reference | None], ...]
    accepted: tuple[Count, ...]


class Member(Struct, array_like=True):
    code: Annotated[int, Meta(ge=0, lt=2**48)]
    value: str
    seen: float
    ids: tuple[Count, ...]
    names: tuple[tuple[Count, str], ...]
    data: bytes  # A stored model without groups.


class Groups(Struct):
    field: Annotated[str, Meta(min_length=1)]
    members: tuple[Member, ...]
    is_full: bool
    dropped: tuple[int, ...] | None  # Only in the models topic. Then any other group is as in the version before.


class Model(Struct):
    version: Count
    pinned: bool
    reason: str
    created: float
    seconds: float
    seed: int
    options: dict[str, Any]  # The keys of `[model]` that are not at their defaults, and `scale`.
    identity: Identity
    featurizer: Featurizer
    scaler: Scaler
    predictor: Centroids | Prototypes | Mixture
    dendrogram: Dendrogram | None
    radii: Array
    shares: Array
    examples: tuple[tuple[str | int | float, ...], ...]
    profile: Profile | None
    overall_mean: Array
    overall_deviation: Array
    rows: Count
    sse: float
    silhouette: float
    iterations: int
    converged: bool
    warnings: tuple[str, ...]
    estimated: dict[str, float]
    texts: tuple[TextProfile, ...] = ()
    baseline: Baseline | None = None
