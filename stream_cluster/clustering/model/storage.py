"""Between a model's parts and its bytes, by way of `schema`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Metric
from stream_cluster.clustering.distances.gaussians import Gaussians
from stream_cluster.clustering.model import schema
from stream_cluster.clustering.model.identity import Identity
from stream_cluster.clustering.model.members import Groups, Member
from stream_cluster.clustering.model.migrations import MIGRATIONS
from stream_cluster.clustering.model.parts import ModelParts
from stream_cluster.clustering.model.profile import Profile
from stream_cluster.clustering.model.text_profile import TextProfile
from stream_cluster.clustering.predictors.centroids import Centroids
from stream_cluster.clustering.predictors.dendrogram import Dendrogram
from stream_cluster.clustering.predictors.mixture import Mixture
from stream_cluster.clustering.predictors.predictor import Predictor
from stream_cluster.clustering.predictors.prototypes import Prototypes
from stream_cluster.clustering.preprocessing.preprocessor import Preprocessor
from stream_cluster.clustering.preprocessing.scaler import Scaler
from stream_cluster.clustering.preprocessing.tails import Tails
from stream_cluster.clustering.scores.baseline import Baseline, Moment, Probation, Retained
from stream_cluster.clustering.scores.calibration import Calibration
from stream_cluster.clustering.scores.modes import Modes
from stream_cluster.clustering.scores.reference import Reference
from stream_cluster.config import ModelConfig
from stream_cluster.config.algorithms import ALGORITHMS
from stream_cluster.errors import NewerFormat, UsageError
from stream_cluster.features.featurizer import Featurizer
from stream_cluster.limits import MAX_GROUPS_BYTES, MAX_MODEL_BYTES, MAX_STORED_BYTES, MIB

Loaded = TypeVar("Loaded", bound=ModelParts)
Target = TypeVar("Target")

# A migration meets whatever the bytes hold.
_FAULTS = (msgspec.MsgspecError, ValueError, RecursionError, LookupError, TypeError, AttributeError)
_PLAIN = ("version", "pinned", "reason", "created", "seconds", "seed", "examples", "rows", "sse", "silhouette")
_PLAIN_OF_FIT = ("iterations", "converged", "warnings", "estimated")
_ARRAYS = ("radii", "shares", "overall_mean", "overall_deviation")
_OF_MODES = ("prototypes", "means", "spreads", "usual", "units", "ranges")
_OF_BASELINE = ("rows", "strange", "events", "accepted")


class _Envelope(msgspec.Struct):
    format: int
    model: msgspec.Raw = msgspec.Raw()
    groups: msgspec.Raw = msgspec.Raw()


def encode(model: ModelParts) -> bytes:
    data = msgspec.msgpack.encode({"format": schema.FORMAT, "model": _stored(model)}, enc_hook=np.generic.item)
    if len(data) > MAX_MODEL_BYTES:
        raise UsageError(
            f"the model takes {len(data) / MIB:.1f} MiB, past the limit of {MAX_MODEL_BYTES // MIB} MiB: "
            "use fewer clusters or features"
        )
    if (groups := model.groups) is None:
        return data
    if groups.size > MAX_GROUPS_BYTES:
        raise UsageError(f"the groups' models are past the limit of {MAX_GROUPS_BYTES // MIB} MiB together")
    members = _converted(list(groups.members.values()), tuple[schema.Member, ...])
    stored = schema.Groups(groups.field, members, groups.is_full, groups.dropped)
    return msgspec.msgpack.encode(msgspec.msgpack.decode(data, type=dict[str, msgspec.Raw]) | {"groups": stored})


def decode(data: bytes, build: Callable[..., Loaded]) -> Loaded:
    """Raises `NewerFormat` for what a later release wrote, and `UsageError` for all else that is no sound model."""
    try:
        envelope = msgspec.msgpack.decode(data, type=_Envelope)
    except _FAULTS:
        envelope = None
    if len(data) > MAX_STORED_BYTES or len(data) - len(envelope.groups if envelope else b"") > MAX_MODEL_BYTES:
        raise UsageError(f"this is past the limit of {MAX_MODEL_BYTES // MIB} MiB for a model")
    if envelope is None:
        raise UsageError("this is not a stream-cluster model, or it was cut short")
    if envelope.format > schema.FORMAT:
        raise NewerFormat(f"the model has format {envelope.format}, and this release reads up to {schema.FORMAT}")
    try:
        model = _loaded(_migrated(envelope), build)
        model.check()
        if envelope.groups:
            model = replace(model, groups=_loaded_groups(envelope.groups, model))
    except NewerFormat:
        raise
    except _FAULTS as error:
        raise UsageError(f"the model is corrupt: {error}") from None
    return model


def _loaded_groups(data: msgspec.Raw, shared: ModelParts) -> Groups:
    """Each group's own model is checked when it is decoded."""
    stored = msgspec.msgpack.decode(data, type=schema.Groups)
    members = {each.code: Member(*msgspec.structs.astuple(each)) for each in stored.members}
    ids = [*shared.identity.ids, *(cluster for member in members.values() for cluster in member.ids)]
    if len(set(ids)) < len(ids) or max(ids) >= shared.identity.next_id:
        raise ValueError("the groups' ids are not unique")
    return Groups(stored.field, members, stored.is_full, stored.dropped)


def _migrated(envelope: _Envelope) -> schema.Model:
    if envelope.format == schema.FORMAT:
        return msgspec.msgpack.decode(envelope.model, type=schema.Model)
    plain = msgspec.msgpack.decode(envelope.model)
    for number in range(envelope.format, schema.FORMAT):
        plain = MIGRATIONS[number](plain)
    return msgspec.convert(plain, schema.Model, builtin_types=[bytes])


def _stored(model: ModelParts) -> schema.Model:
    preprocessor, tree = _stored_preprocessor(model.preprocessor), model.dendrogram
    arrays: dict[str, Any] = {name: _packed(getattr(model, name)) for name in _ARRAYS}
    return schema.Model(
        **{name: getattr(model, name) for name in (*_PLAIN, *_PLAIN_OF_FIT)},
        **arrays,
        options=model.options.model_dump(exclude_defaults=True) | {"scale": model.options.scale},
        identity=_converted(model.identity, schema.Identity),
        featurizer=preprocessor.featurizer,
        scaler=preprocessor.scaler,
        baseline=_stored_baseline(model.baseline, preprocessor) if model.baseline else None,
        profile=_stored_profile(model.profile) if model.profile else None,
        texts=tuple(schema.TextProfile(each.terms, each.examples) for each in model.texts),
        predictor=_stored_predictor(model.predictor),
        dendrogram=schema.Dendrogram(*map(_packed, (tree.merges, tree.leaf_shares, tree.leaf_clusters)))
        if tree
        else None,
    )


def _loaded(stored: schema.Model, build: Callable[..., Loaded]) -> Loaded:
    options, preprocessor, tree = _options(stored.options), _loaded_preprocessor(stored), stored.dendrogram
    return build(
        **{name: getattr(stored, name) for name in (*_PLAIN, *_PLAIN_OF_FIT)},
        **{name: _unpacked(getattr(stored, name)) for name in _ARRAYS},
        options=options,
        identity=_converted(stored.identity, Identity),
        preprocessor=preprocessor,
        ordinary=stored.baseline and _loaded_baseline(stored.baseline, preprocessor),
        profile=stored.profile and _loaded_profile(stored.profile),
        texts=tuple(TextProfile(each.terms, each.examples) for each in stored.texts),
        predictor=_loaded_predictor(stored.predictor, options.metric),
        dendrogram=tree
        and Dendrogram(_unpacked(tree.merges), _unpacked(tree.leaf_shares), _unpacked(tree.leaf_clusters, np.int64)),
    )


def _options(stored: dict[str, Any]) -> ModelConfig:
    if unknown := sorted(stored.keys() - ModelConfig.model_fields.keys()):
        raise NewerFormat(f"the model has the option {unknown[0]!r}, which this release does not know")
    if "algorithm" in stored and stored["algorithm"] not in ALGORITHMS:
        raise NewerFormat(f"the model has the algorithm {stored['algorithm']!r}, which this release does not know")
    return ModelConfig.of(**stored)


def _stored_preprocessor(preprocessor: Preprocessor) -> schema.Preprocessor:
    scaler = preprocessor.scaler
    return schema.Preprocessor(
        _converted(preprocessor.featurizer, schema.Featurizer),
        schema.Scaler(
            _packed(scaler.centre),
            _packed(scaler.spread),
            None if scaler.fill is None else _packed(scaler.fill),
            scaler.logged,
            scaler.unit,
            schema.Tails(*map(_packed, (tails.low, tails.high, tails.step))) if (tails := scaler.tails) else None,
        ),
    )


def _loaded_preprocessor(stored: schema.Preprocessor | schema.Model) -> Preprocessor:
    scaler = stored.scaler
    return Preprocessor(
        _converted(stored.featurizer, Featurizer),
        Scaler(
            _unpacked(scaler.centre),
            _unpacked(scaler.spread),
            None if scaler.fill is None else _unpacked(scaler.fill),
            scaler.logged,
            scaler.unit,
            Tails(*map(_unpacked, (tails.low, tails.high, tails.step))) if (tails := scaler.tails) else None,
        ),
    )


def _stored_baseline(baseline: Baseline, own: schema.Preprocessor) -> schema.Baseline:
    preprocessors = [own]

    def stored(reference: Reference) -> schema.Reference:
        if (preprocessor := _stored_preprocessor(reference.preprocessor)) not in preprocessors:
            preprocessors.append(preprocessor)
        modes, table = reference.modes, reference.calibration
        parts = {name: _packed(getattr(modes, name)) for name in ("owners", *_OF_MODES)}
        parts |= {"values": _packed(table.values), "scores": _packed(table.scores)}
        return schema.Reference(preprocessors.index(preprocessor), **parts, scale=table.scale)

    return schema.Baseline(
        **{name: getattr(baseline, name) for name in (*_OF_BASELINE, "began", "renewed")},
        main=stored(baseline.main),
        retained=tuple((each.since, stored(each.reference)) for each in baseline.retained),
        probation=tuple(
            (p.id, p.since, p.share, stored(p.reference) if p.reference else None) for p in baseline.probation
        ),
        preprocessors=tuple(preprocessors[1:]),
    )


def _loaded_baseline(baseline: schema.Baseline, own: Preprocessor) -> Baseline:
    preprocessors = [own, *map(_loaded_preprocessor, baseline.preprocessors)]

    def loaded(stored: schema.Reference) -> Reference:
        parts = {name: _unpacked(getattr(stored, name)) for name in _OF_MODES}
        modes = Modes(owners=_unpacked(stored.owners, np.int64), **parts)
        table = Calibration(_unpacked(stored.values), _unpacked(stored.scores), stored.scale)
        return Reference(preprocessors[stored.preprocessor], modes, table)

    return Baseline(
        **{name: getattr(baseline, name) for name in _OF_BASELINE},
        main=loaded(baseline.main),
        began=Moment(*baseline.began),
        renewed=Moment(*baseline.renewed),
        retained=tuple(Retained(Moment(*since), loaded(each)) for since, each in baseline.retained),
        probation=tuple(
            Probation(id, Moment(*since), share, loaded(each) if each else None)
            for id, since, share, each in baseline.probation
        ),
    )


def _stored_predictor(predictor: Predictor) -> schema.Centroids | schema.Prototypes | schema.Mixture:
    centres = _packed(predictor.centres)
    match predictor:
        case Prototypes(targets=targets, owners=owners, eps=eps):
            return schema.Prototypes(centres, _packed(targets), _packed(owners), None if eps is None else _packed(eps))
        case Mixture(gaussians=gaussians):
            return schema.Mixture(centres, _packed(gaussians.log_weights), _packed(gaussians.whiteners))
    return schema.Centroids(centres)


def _loaded_predictor(stored: schema.Centroids | schema.Prototypes | schema.Mixture, metric: Metric) -> Predictor:
    centres = _unpacked(stored.centres)
    match stored:
        case schema.Prototypes(prototypes=targets, owners=owners, eps=eps):
            limits = None if eps is None else _unpacked(eps)
            return Prototypes(centres, metric, _unpacked(targets), _unpacked(owners, np.int64), limits)
        case schema.Mixture(log_weights=log_weights, whiteners=whiteners):
            return Mixture(centres, Gaussians(centres.shape[1], _unpacked(log_weights), _unpacked(whiteners)))
    return Centroids(centres, metric)


def _stored_profile(profile: Profile) -> schema.Profile:
    features = None if profile.features is None else _packed(profile.features)
    return schema.Profile(_packed(profile.means), _packed(profile.deviations), _packed(profile.overall), features)


def _loaded_profile(stored: schema.Profile) -> Profile:
    features = None if stored.features is None else _unpacked(stored.features, np.int64)
    return Profile(_unpacked(stored.means), _unpacked(stored.deviations), _unpacked(stored.overall), features)


def _converted(source: object, kind: type[Target]) -> Target:
    """Between a part that holds no array and its stored twin. A field that one of them lacks is an error."""
    return msgspec.convert(source, kind, from_attributes=True, builtin_types=[bytes])


def _packed(array: NDArray[Any]) -> schema.Array:
    return schema.Array(array.shape, array.astype("<f8" if array.dtype.kind == "f" else "<i8", copy=False).tobytes())


def _unpacked(stored: schema.Array, kind: type[np.number] = np.float64) -> NDArray[Any]:
    array = np.frombuffer(stored.data, np.dtype(kind).newbyteorder("<")).reshape(stored.shape).astype(kind)
    if not np.isfinite(array).all():
        raise ValueError("a number is not finite")
    return array
