"""Models and surveys of k, in words for a terminal."""

import math
from collections import Counter
from contextlib import suppress
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from stream_cluster.clustering.model.model import Model
    from stream_cluster.clustering.selection.survey import KSurvey

_CATEGORIES_SHOWN = 3
_GROUPS_SHOWN = 10
_BAR_WIDTH = 20
_MOVES_LISTED, _MOVES_SHOWN = 3, 20


def print_model(model: "Model") -> None:
    """Each cluster's id, name and share, what sets it apart and its typical events; then the changes."""
    summary = model.summary()
    clusters, features = summary["clusters"], summary["features"]
    state = ", pinned" if summary["pinned"] else ""
    _line(
        f"Model {summary['version']} ({summary['reason']}{state}): {counted(len(clusters), 'cluster')} from "
        f"{counted(summary['rows'], 'row')} of {counted(len(features), 'feature')}",
        bold=True,
    )
    _line(
        f"{summary['algorithm']}, {summary['metric']}, scale {summary['scale']}; "
        f"SSE {_number(summary['sse'])}, silhouette {summary['silhouette']:.2f}"
    )
    if "embedder" in summary:
        _line(f"Embedder: {summary['embedder']}")
    if summary["estimated"]:
        _line("Estimated: " + ", ".join(f"{name} = {_number(value)}" for name, value in summary["estimated"].items()))
    if (noise := 1 - sum(cluster["share"] for cluster in clusters)) > 1e-6 and model.options.traits.has_noise:
        _line(f"Noise (cluster -1): {_share(noise)}")
    if groups := summary.get("groups"):
        _line(f"Values of {groups['field']} with a model of their own {_some_of([*groups['clusters']])}")
        if suspects := [f"{id} of {value}" for value, ids in groups["on_probation"].items() for id in ids]:
            _line(f"Their clusters on probation {_some_of(suspects)}", fg="yellow")
        _line("The clusters below are the shared model's, for any other. `models show --group VALUE` shows a group's.")
    for warning in summary["warnings"]:
        _line(f"Warning: {warning}", fg="yellow")
    if summary["means"] is None:
        _line("The figures are centres, which can differ from means: this model is from a release that kept no means.")
    for cluster in sorted(clusters, key=lambda cluster: cluster["id"]):
        click.echo()
        _print_cluster(cluster)
    # Every cluster of a first model is born, which is no news.
    if summary["changes"] and summary["version"] > 1:
        click.echo()
        _line("Changes: " + "; ".join(map(_describe_change, summary["changes"])))


def _some_of(items: list[str]) -> str:
    return f"({len(items):,}): " + ", ".join([*items[:_GROUPS_SHOWN], *["..."] * (len(items) > _GROUPS_SHOWN)])


def _print_cluster(cluster: dict[str, Any]) -> None:
    name = f' "{cluster["name"]}"' if cluster["name"] else ""
    state = ", on probation" if cluster["on_probation"] else ""
    share = _share(cluster["share"]) if cluster["dormant_since"] is None else "dormant, with no events for now"
    _line(f"Cluster {cluster['id']}{name}: {share}{state}", bold=True)
    if cluster.get("keywords"):
        _line("  keywords: " + ", ".join(cluster["keywords"]))
    traits = cluster["distinctive"]
    values = [_mean(trait["value"], trait["kind"]) for trait in traits]
    feature_width = max((len(trait["feature"]) for trait in traits), default=0)
    for trait, value in zip(traits, values, strict=True):
        _line(
            f"  {trait['level']:4} {trait['feature']:{feature_width}}  {value:>{max(map(len, values))}}  "
            f"(overall {_mean(trait['overall'], trait['kind'])}, {trait['z']:+.1f} sd)"
        )
    if not traits and "keywords" not in cluster:
        _line("  near the overall mean in every feature")
    for field, values in cluster["categories"].items():
        common = [each for each in values[:_CATEGORIES_SHOWN] if round(each["share"], 2)]
        if shares := [f"{each['value']} {each['share']:.0%} (overall {each['overall']:.0%})" for each in common]:
            _line(f"  {field}: {', '.join(shares)}")
    for text in cluster.get("texts", ()):
        _line(f"  > {text}")
    examples = list(map(str, cluster["examples"]))
    if any(" " in example or "," in example for example in examples):  # Titles or texts, which would run together.
        for position, example in enumerate(examples):
            _line(f"  {'' if position else 'typical:':8} {example}")
    elif examples:
        _line("  typical: " + ", ".join(examples))


def _describe_change(change: dict[str, Any]) -> str:
    """One of the `changes` of a model's summary."""
    before, after = (", ".join(map(str, change[side])) for side in ("from", "to"))
    if change["kind"] in ("split", "merged"):
        return f"{before} {change['kind']} into {after}"
    return f"{after or before} {'was born' if change['kind'] == 'born' else change['kind']}"


def describe_moves(moves: dict[str, Any], most: int = _MOVES_SHOWN) -> str:
    """The keys of a table that a model moved, and the commonest of their moves."""
    shown = [f"{each['keys']:,} from {each['from']} to {each['to']}" for each in moves["between"][:most]]
    rest = moves["keys"] - sum(each["keys"] for each in moves["between"][:most])
    detail = ", ".join(shown + [f"{rest:,} more"] * (rest > 0))
    return f"moved {counted(moves['keys'], 'key')}" + (f" ({detail})" if shown else "")


def history_header(when: str) -> str:
    return f"version  {when:<19}  {'reason':<9} clusters      rows silhouette  changes"


def history_line(model: "Model", when: str, moves: dict[str, Any] | None = None) -> str:
    from stream_cluster.runtime.logs import printable

    changes = [f"{count} {kind}" for kind, count in Counter(change.kind for change in model.identity.changes).items()]
    figures = f"{len(model.ids):>8} {model.rows:>9,} {model.silhouette:>10.2f}"
    groups = [counted(len(model.groups.members), "group")] if model.groups else []
    moved = [describe_moves(moves, _MOVES_LISTED)] if moves else []
    notes = ", ".join(["pinned"] * model.pinned + changes + groups + moved)
    return printable(f"{model.version:>7}  {when:<19}  {model.reason:<9} {figures}  {notes}".rstrip())


def survey_summary(survey: "KSurvey") -> dict[str, Any]:
    candidates = [
        {"k": int(k), "sse": float(sse), "silhouette": float(silhouette)}
        for k, sse, silhouette in zip(survey.ks, survey.sse, survey.silhouette, strict=True)
    ]
    verdict = {"recommended": survey.recommended, "elbow": survey.elbow, "warnings": list(survey.warnings)}
    verdict |= {"reason": survey.reason, "firmness": survey.firmness}
    return verdict | {"candidates": candidates}


def print_survey(survey: "KSurvey") -> None:
    candidates = survey_summary(survey)["candidates"]
    width = max(len(_number(candidate["sse"])) for candidate in candidates)
    _line(f"{'k':>4}  {'SSE':>{width}}  silhouette", bold=True)
    for candidate in candidates:
        k, silhouette = candidate["k"], candidate["silhouette"]
        marks = [mark for mark, at in (("elbow", survey.elbow), ("recommended", survey.recommended)) if k == at]
        bar = "#" * round(_BAR_WIDTH * max(silhouette, 0))
        row = f"{k:4}  {_number(candidate['sse']):>{width}}  {silhouette:6.3f} {bar:{_BAR_WIDTH}} {', '.join(marks)}"
        _line(row.rstrip(), bold=k == survey.recommended)
    click.echo()
    for warning in survey.warnings:
        _line(f"Warning: {warning}", fg="yellow")
    _line(f"{survey.reason} The evidence is {survey.firmness}.")
    _line(f"Recommended: -k {survey.recommended}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _line(text: str, **style: Any) -> None:
    # Not imported at the top: it loads the settings, which would slow `--help`.
    from stream_cluster.runtime.logs import printable

    click.secho(printable(text), **style)


def _mean(value: float, kind: str) -> str:
    if kind == "date":
        with suppress(OverflowError):
            return (date(1970, 1, 1) + timedelta(days=value)).isoformat()
    return _share(value) if kind == "category" else _number(value)


def _share(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 or not share else f"{100 * share:.1g}%"


def _number(value: float) -> str:
    """Four significant digits, or all of a whole part that is longer."""
    if not math.isfinite(value) or not 1000 <= abs(value) < 1e13:
        return f"{value:.4g}"
    return f"{value:,.0f}"
