"""`fit`, `predict`, `replay` and `choose-k`: clustering a file, without Kafka."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_cluster.cli.common import json_option, print_json, with_config
from stream_cluster.cli.descriptions import history_header, history_line, print_model, print_survey, survey_summary
from stream_cluster.cli.file_account import account_of, progress_bar, reading, say
from stream_cluster.cli.file_options import PATH, events_a_second, with_file
from stream_cluster.errors import UsageError

if TYPE_CHECKING:
    from stream_cluster.clustering.fit import Step
    from stream_cluster.clustering.model.model import Model
    from stream_cluster.clustering.selection.survey import KSurvey
    from stream_cluster.config import Config, ModelConfig
    from stream_cluster.files.reader import Reader
    from stream_cluster.files.readers.table import ReadOptions
    from stream_cluster.files.sample import Sample


k_option = click.option("-k", metavar="N", help="How many clusters, or auto. Short for --set model.k=N.")
report_option = click.option("--report", type=PATH, metavar="FILE.html", help="Write a report that opens in a browser.")
csv_option = click.option("-o", "--output", type=PATH, metavar="FILE", help="Write the CSV here. Default: stdout.")
sample_option = click.option(
    "--sample",
    type=click.IntRange(min=1),
    metavar="ROWS",
    help="Learn from a uniform sample of at most so many rows. Default: as many as 256 MiB holds.",
)


@click.command()
@click.option("-o", "--output", type=PATH, metavar="MODEL", help="Save the model here.")
@k_option
@report_option
@sample_option
@json_option
@with_config
@with_file
def fit(
    config: "Config",
    file: Path,
    options: "ReadOptions",
    output: Path | None,
    report: Path | None,
    sample: int | None,
    as_json: bool,
) -> None:
    """Fit a model on a file, and describe its clusters."""
    from stream_cluster.api import fit_with
    from stream_cluster.files.writers.destination import check_destination, replacing, writing

    _require_k(config)
    check_destination(output, [file, config.path])
    check_destination(report, [file, config.path, output])
    reader, rows = _read_sample(config, file, options, sample)
    steps: list[Step] = []
    with progress_bar("Fitting"):
        model = fit_with(
            rows.values,
            config.model,
            seed=config.seed,
            features=reader.selection.features,
            event_ids=rows.ids,
            on_step=steps.append if report else None,
        )
    if output:
        with writing(output) as saved:
            saved.write(model.to_bytes())
        say(f"Saved the model as {output}.")
    if report:
        from stream_cluster.web.report import write_fit_report

        if model.groups:
            say("The report shows the shared model. For a group's own, fit a file of its rows.")
        survey = _survey_for_report(config, reader, rows, len(model.ids))
        with replacing(report) as draft:
            write_fit_report(
                draft,
                title=file.name,
                model=model,
                rows=rows.values,
                steps=steps,
                survey=survey,
                file=account_of(reader),
            )
        say(f"Saved the report as {report}.")
    if as_json:
        print_json(model.summary() | {"file": account_of(reader)})
    else:
        print_model(model)


@click.command()
@click.option("--model", "model_path", type=PATH, required=True, metavar="MODEL", help="From fit or models export.")
@csv_option
@with_config
@with_file
def predict(config: "Config", file: Path, options: "ReadOptions", model_path: Path, output: Path | None) -> None:
    """Label a file's rows with a model, as CSV."""
    from stream_cluster.clustering.model.model import Model
    from stream_cluster.files.writers.destination import check_destination
    from stream_cluster.files.writers.labels import predicted

    check_destination(output, [file, config.path, model_path], may_be_stdout=True)
    model, options = Model.load(model_path), replace(options, keeps_cells=True)
    with reading(file, options, config, "Labelling", model.features, show_progress=_is_off_screen(output)) as reader:
        _write_csv(predicted(reader, model, config.output.fields), output)


@click.command()
@click.option(
    "--rate",
    type=float,
    default=1000,
    callback=events_a_second,
    metavar="N",
    help="Events a second, by the replay's own clock. Default: 1000.",
)
@click.option("--lineage", is_flag=True, help="List each model, with its reason and changes, on stderr.")
@k_option
@csv_option
@with_config
@with_file
def replay(
    config: "Config", file: Path, options: "ReadOptions", rate: float, lineage: bool, output: Path | None
) -> None:
    """Label a file's rows as a worker would, refits included."""
    from stream_cluster.files.writers.changes import replayed_table
    from stream_cluster.files.writers.destination import check_destination
    from stream_cluster.files.writers.labels import replayed
    from stream_cluster.training.replay import Replay
    from stream_cluster.training.table.replay import TableReplay

    _require_k(config)
    check_destination(output, [file, config.path], may_be_stdout=True)
    options, history = replace(options, keeps_cells=True), [history_header("after usable row")]

    def note(model: "Model") -> None:
        if lineage:
            history.append(history_line(model, f"{round(model.created * rate):,}"))

    with reading(file, options, config, "Replaying", show_progress=_is_off_screen(output)) as reader:
        settings = config, reader.selection.features, rate, note
        if config.input.mode == "table":
            _write_csv(replayed_table(reader, TableReplay(*settings), config), output)
        else:
            _write_csv(replayed(reader, Replay(*settings), config.model, config.output.fields), output)
    if lineage:
        for line in history:
            say(line)


@click.command("choose-k")
@click.option("--k-min", type=int, metavar="N", help="The fewest clusters to try. Default: model.k_min.")
@click.option("--k-max", type=int, metavar="N", help="The most clusters to try. Default: model.k_max.")
@report_option
@sample_option
@json_option
@with_config
@with_file
def choose_k(
    config: "Config",
    file: Path,
    options: "ReadOptions",
    k_min: int | None,
    k_max: int | None,
    report: Path | None,
    sample: int | None,
    as_json: bool,
) -> None:
    """Compare numbers of clusters on a file, and recommend one."""
    from stream_cluster.files.writers.destination import check_destination, replacing

    if not config.model.traits.needs_k:
        raise UsageError(
            f"{config.model.algorithm} finds the number of clusters itself, so there is no k to choose: run fit"
        )
    surveyed = _over_range(config.model, k_min=k_min, k_max=k_max)
    check_destination(report, [file, config.path])
    reader, rows = _read_sample(config, file, options, sample)
    survey = _survey(config, surveyed, reader, rows)
    if report:
        from stream_cluster.web.report import write_choose_k_report

        with replacing(report) as draft:
            write_choose_k_report(
                draft, title=file.name, survey=survey, algorithm=surveyed.algorithm, file=account_of(reader)
            )
        say(f"Saved the report as {report}.")
    if as_json:
        print_json(survey_summary(survey) | {"file": account_of(reader)})
    else:
        print_survey(survey)


def _require_k(config: "Config") -> None:
    try:
        config.model.require_k()
    except UsageError as error:
        raise UsageError(f"{error}. Pass -k N or -k auto; choose-k compares them") from None


def _read_sample(config: "Config", file: Path, options: "ReadOptions", most: int | None) -> tuple["Reader", "Sample"]:
    from stream_cluster.features.tables import embed
    from stream_cluster.files.sample import read_sample

    with reading(file, options, config, "Reading") as reader:
        rows = read_sample(reader, config.seed, most)
    if reader.tally.sampled:
        say(f"Learning from a uniform sample of {reader.tally.sampled:,} rows (see --sample).")
    if (features := reader.selection.features).embedder:
        texts = [document.text for document in rows.ids]
        with progress_bar("Embedding") as show:
            vectors = embed(texts, features, lambda done: show(f"{done:,} of {len(texts):,}", done / len(texts)))
        rows.values[:, : features.numeric] = vectors
    return reader, rows


def _over_range(options: "ModelConfig", **bounds: int | None) -> "ModelConfig":
    given = {name: bound for name, bound in bounds.items() if bound is not None}
    return options.of(**options.model_dump() | {"k": "auto"} | given)


def _survey(config: "Config", options: "ModelConfig", reader: "Reader", rows: "Sample") -> "KSurvey":
    from stream_cluster.clustering.fit import survey_k

    features = reader.selection.features.ungrouped
    with progress_bar("Trying each k") as show:
        return survey_k(
            rows.values[:, : features.dimensions],
            options,
            seed=config.seed,
            features=features,
            on_progress=lambda done, total: show(f"{done} of {total}", done / total),
        )


def _survey_for_report(config: "Config", reader: "Reader", rows: "Sample", clusters: int) -> "KSurvey | None":
    """The curves that `choose-k` gives, unless they would take far longer than the fit."""
    if not config.model.traits.needs_k or len(rows.values) <= 3 * clusters:
        return None
    if clusters > config.model.k_max:
        say("The report leaves out the elbow and silhouette curves, which would take long: choose-k draws them.")
        return None
    return _survey(config, config.model, reader, rows)


def _is_off_screen(output: Path | None) -> bool:
    """Whether the CSV goes somewhere else than the terminal, where a progress bar would garble it."""
    return (output is not None and str(output) != "-") or not sys.stdout.isatty()


def _write_csv(blocks: Iterable[bytes], output: Path | None) -> None:
    from stream_cluster.files.writers.csv_text import compressed
    from stream_cluster.files.writers.destination import writing

    with writing(output) as file:
        file.writelines(compressed(blocks) if output and output.suffix.lower() == ".gz" else blocks)
