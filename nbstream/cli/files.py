"""Commands that work on files, without Kafka."""

import os
import sys
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nbstream.cli import options
from nbstream.cli.output import echo_table, safe, verdict_line, with_progress
from nbstream.errors import LabelError, NbstreamError, SourceError
from nbstream.sources import Columns, Item, read_sources, with_labels

if TYPE_CHECKING:
    from nbstream.classifier import Classifier


@click.command()
@options.sources
@options.model_folder
@click.option("--label", help="The label of every message. Default: the source's own labels.")
@options.recipe
@options.columns
def train(
    sources: tuple[str, ...],
    folder: Path | None,
    config_file: Path | None,
    label: str | None,
    text_column: str | None,
    label_column: str | None,
    **recipe: Any,
) -> None:
    """Learn from files, adding to the model if there is one.

    The model is saved once, at the end: after an error or Ctrl-C it is as it was.

    \b
    Examples:
      nbstream train mail/ --model model        # mail/ham, mail/spam, ...
      nbstream train Junk.mbox --label spam --model model
      nbstream train tickets.csv --text-column Body --label-column Team --model model
    """
    from nbstream.classifier import Classifier
    from nbstream.store import Checkpoint, Snapshot

    config = options.load(config_file, folder)
    checkpoint = Checkpoint(folder or config.model.dir)
    items = read_sources(options.or_stdin(sources), Columns(label_column, text_column), mixed=True)
    places: deque[tuple[str, str]] = deque()
    learned, repeats, expired = Counter[str](), 0, 0

    def examples() -> Iterator[tuple[Any, str]]:
        for item, its_label in with_labels(with_progress(items, "training"), label):
            places.append((item.place, its_label))
            yield item.message, its_label

    with checkpoint.locked():
        model = checkpoint.open(**config.model.recipe_changes | options.given(**recipe))
        try:
            for changes in Classifier.of(model).teach(examples()):
                learned[places.popleft()[1]] += bool(changes)
                repeats, expired = repeats + (not changes), expired + len(changes[1:])
        except (SourceError, LabelError) as error:
            place = f"{places[0][0]}: " if isinstance(error, LabelError) and places else ""
            raise SourceError(f"{place}{error}\nNothing was learned; the model is as it was.") from None
        if not learned:
            raise SourceError("found no messages to learn")
        if not checkpoint.is_current(model):
            checkpoint.save(Snapshot.of(model))
    by_label = ", ".join(f"{count:,} {name}" for name, count in sorted(learned.items()))
    click.echo(f"learned {learned.total():,} messages ({by_label}); {repeats:,} were already known")
    click.echo(f"model {model.version} in {safe(checkpoint.folder)} has {len(model.lessons):,} lessons")
    if expired:
        click.echo(f"{expired:,} old lessons expired; NBSTREAM_MODEL__MAX_MEGABYTES sets how many are kept", err=True)
    if not model.is_trained:
        click.echo("it needs mail of a second label before it can classify", err=True)


@click.command()
@options.sources
@options.model_folder
@options.as_json
@options.columns
def classify(
    sources: tuple[str, ...],
    folder: Path | None,
    config_file: Path | None,
    as_json: bool,
    text_column: str | None,
    label_column: str | None,
) -> None:
    """Print a verdict for each message, in order.

    The columns are label, confidence, sure or unsure, and where the message is.

    \b
    Examples:
      nbstream classify new.eml --model model
      nbstream classify Inbox.mbox --model model --json
    """
    import orjson

    from nbstream.mail.features import batches

    classifier = _load(folder, config_file)
    items = read_sources(options.or_stdin(sources), Columns(label_column, text_column))
    out = sys.stdout.buffer
    places: list[str] = []
    failure: SourceError | None = None

    def messages() -> Iterator[Any]:
        nonlocal failure
        try:
            for item in items if sys.stdout.isatty() else with_progress(items, "classifying"):
                places.append(safe(item.place))
                yield item.message
        except SourceError as error:  # the messages before it still get their verdicts
            failure = error

    for batch in batches(messages()):
        records = [
            verdict.as_record(place) for verdict, place in zip(classifier.classify_many(batch), places, strict=True)
        ]
        lines = map(orjson.dumps, records) if as_json else (verdict_line(record).encode() for record in records)
        out.write(b"\n".join(lines) + b"\n")
        places.clear()
    out.flush()
    if failure:
        raise failure


@click.command()
@options.sources
@options.model_folder
@click.option("--top", default=10, show_default=True, type=click.IntRange(min=1), help="Pieces on each side.")
@options.as_json
@options.columns
def explain(
    sources: tuple[str, ...],
    folder: Path | None,
    config_file: Path | None,
    top: int,
    as_json: bool,
    text_column: str | None,
    label_column: str | None,
) -> None:
    """Show the words and headers that decided a verdict.

    Weights are log-odds, and add up to the score. --json lists every one.

    \b
    Example:
      nbstream explain new.eml --model model
    """
    import orjson

    classifier = _load(folder, config_file)
    for item in read_sources(options.or_stdin(sources), Columns(label_column, text_column)):
        why = classifier.explain(item.message)
        record = why.verdict.as_record(safe(item.place))
        if as_json:
            evidence = [piece._asdict() for piece in why.evidence]
            click.echo(orjson.dumps(record | {"rival": why.rival, "score": why.score, "evidence": evidence}))
            continue
        click.echo(verdict_line(record))
        if why.rival is None:
            continue
        rest = why.score
        for name, sign in ((why.verdict.label, 1), (why.rival, -1)):
            click.echo(f"  for {name}")
            for source, text, weight in [piece for piece in why.evidence if piece.weight * sign > 0][:top]:
                click.echo(f"  {weight:+9.3f}  {safe(source):14} {safe(text)}")
                rest -= weight
        click.echo(
            f"  {rest:+9.3f}  all other evidence\n  {why.score:+9.3f}  score, {why.verdict.label} against {why.rival}"
        )


@click.command("eval")
@options.sources
@click.option("--test", metavar="SOURCE", multiple=True, help="Train on the first SOURCE, then test on this.")
@click.option("--initial", type=click.IntRange(min=0), help="Learn this many messages first, unscored.")
@click.option("--delay", type=click.IntRange(min=0), help="Each label arrives this many messages late.")
@click.option("--corrections-only", is_flag=True, help="Feed back only mistakes. Sets --initial 1000 --delay 100.")
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML page with charts.")
@options.as_json
@options.recipe
@options.columns
def evaluate(
    sources: tuple[str, ...],
    test: tuple[str, ...],
    initial: int | None,
    delay: int | None,
    corrections_only: bool,
    report: Path | None,
    as_json: bool,
    text_column: str | None,
    label_column: str | None,
    **recipe: Any,
) -> None:
    """Measure accuracy on labelled mail, from an empty model.

    By default each message is classified and then learned.

    \b
    Examples:
      nbstream eval mail/ --report report.html
      nbstream eval index --corrections-only --json
      nbstream eval train.csv --test test.csv --mode multinomial
    """
    import importlib.util

    import orjson

    from nbstream.classifier import Classifier
    from nbstream.evaluation import replay, scores, wording

    def labelled(paths: tuple[str, ...], doing: str) -> Iterator[tuple[Item, str]]:
        return with_labels(with_progress(read_sources(paths, Columns(label_column, text_column), mixed=True), doing))

    if test and (corrections_only or initial or delay):
        raise click.UsageError("--test learns nothing from the test mail, so it goes with no feedback option")
    if report and not importlib.util.find_spec("matplotlib"):
        raise NbstreamError("--report needs matplotlib: install nbstream with its extra, as nbstream[report]")
    config = options.load(None, Path())
    settings = config.model.recipe_changes | options.given(**recipe)
    classifier = Classifier(**settings, unsure_below=config.verdicts.unsure_below)
    sources = options.or_stdin(sources)
    if test:
        outcomes = list(replay.train_then_test(classifier, labelled(sources, "training"), labelled(test, "testing")))
    else:
        feedback = {"initial": 1000, "delay": 100} if corrections_only else {}
        feedback |= options.given(initial=initial, delay=delay)
        stream = labelled(sources, "replaying")
        outcomes = list(replay.with_feedback(classifier, stream, **feedback, only_mistakes=corrections_only))
    if not outcomes:
        raise SourceError(
            "found no messages to score" + (" after those of --initial" if classifier.labels and not test else "")
        )
    summary = scores.summarise(outcomes)
    if as_json:
        click.echo(orjson.dumps(summary))
    else:
        click.echo("\n".join(wording.headline(summary)))
        for rows in (wording.class_rows(summary), wording.confusion_rows(summary)):
            click.echo()
            echo_table(rows)
    if report:
        from nbstream.evaluation.report import render_report

        report.write_text(render_report(" ".join([*sources, *test]), outcomes, summary), "utf-8", "replace")


def _load(folder: Path | None, config_file: Path | None) -> "Classifier":
    from nbstream.classifier import Classifier

    # Reading the settings would be a fifth of a short run's time, so it is left out when there are none.
    if folder and not config_file and not any(name.startswith("NBSTREAM_") for name in os.environ):
        classifier = Classifier.load(folder)
    else:
        config = options.load(config_file, folder)
        classifier = Classifier.load(folder or config.model.dir, unsure_below=config.verdicts.unsure_below)
    if not classifier.model.is_trained:
        click.echo("the model needs mail of two labels before it can classify; see `nbstream train --help`", err=True)
    return classifier
