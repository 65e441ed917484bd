"""Commands that learn from files and classify them, without Kafka."""

import itertools
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nbstream.cli import options
from nbstream.cli.kafka import cluster_classifier, find_items, is_id
from nbstream.cli.output import safe, verdict_columns, verdict_line
from nbstream.cli.sources import LABEL_HELP, SourceCommand, Sources
from nbstream.errors import LabelError, SourceError
from nbstream.model.lesson import SHARED, Scope
from nbstream.sources.item import Item, Skipped

if TYPE_CHECKING:
    from nbstream.classifier import Classifier


@click.command(cls=SourceCommand, label_help=LABEL_HELP)
@options.model_folder
@options.scope
@options.model_settings
def train(
    sources: Sources,
    folder: Path | None,
    config_file: Path | None,
    **settings: Any,
) -> None:
    """Learn from files, adding to the model if there is one.

    The model is saved once, at the end: after an error or Ctrl-C it is as it was.

    \b
    Examples:
      nbstream train mail/ --model model        # mail/ham, mail/spam, ...
      nbstream train --label spam Junk.mbox --label ham Inbox.mbox --model model
      nbstream train tickets.csv --text-column Body --label-column Team --model model
    """
    from nbstream.classifier import Classifier
    from nbstream.store import Checkpoint

    config = options.load(config_file)
    checkpoint = Checkpoint(folder or config.model.dir)
    with checkpoint.locked():
        model = checkpoint.open(**config.model.given_settings | options.given(**settings))
        classifier = Classifier.of(model)
        try:
            learned, repeats = _learn(classifier, sources)
        except SourceError as error:
            raise SourceError(f"{error}\nNothing was learned; the model is as it was.") from None
        if not learned:
            raise SourceError("found no messages to learn")
        checkpoint.keep(model)
    summary = classifier.summary()
    by_label = ", ".join(f"{count:,} {name}" for name, count in sorted(learned.items()))
    click.echo(f"learned {learned.total():,} messages ({by_label}); {repeats:,} were already known")
    click.echo(f"model {summary.version} in {safe(checkpoint.folder)} has {len(model.lessons):,} lessons")
    if summary.expired:
        click.echo(f"{summary.expired:,} old lessons expired; model.max_megabytes sets how many are kept", err=True)
    if not classifier.is_trained and sources.scope == SHARED:
        click.echo("it needs mail of a second label before it can classify", err=True)


def _learn(classifier: "Classifier", sources: Sources) -> tuple[Counter[str], int]:
    """How many messages were learned under each label, and how many were repeats."""
    from nbstream.sources.batching import in_batches

    learned, repeats = Counter[str](), 0
    taught: dict[tuple[int, Scope, int], tuple[str | None, str]] = {}  # the label and the location
    counts_rows = classifier.settings.mode != "mail"
    tenant = classifier.summary().tenants.get(sources.scope.tenant or "")
    labelled = sources.labelled("training", [*classifier.labels, *(tenant.lessons_by_label if tenant else ())])
    for items, features in in_batches(_to_learn(labelled), classifier.extract):
        for index, (item, identity) in enumerate(zip(items, features.identities, strict=True)):
            teaching = item.teaching(item.label, identity)
            try:
                has_changed = bool(classifier.teach(features, index, teaching))
            except LabelError as error:
                raise SourceError(f"{item.location}: {error}") from None
            learned[str(item.label)] += has_changed
            repeats += not has_changed
            key = identity, item.scope, teaching.occurrence * counts_rows
            if key in taught and taught[key][0] != item.label:
                sources.passed_over.add(Skipped("message", "it comes again with another label", taught[key][1]))
            taught[key] = item.label, item.location
    return learned, repeats


def _to_learn(labelled: Iterable[tuple[Item, str]]) -> Iterator[Item]:
    """Under its clean label. A feedback report stands for the mail that it encloses."""
    from nbstream.mail.reports import enclosed_messages

    for item, label in labelled:
        message = item.message
        if isinstance(message, bytes) and message.find(b"feedback-report", 0, 2**14) >= 0:
            message = [*enclosed_messages(message), message][0]
        yield item if message is item.message and label == item.label else item._replace(message=message, label=label)


@click.command(cls=SourceCommand)
@options.model_folder
@options.scope
@options.as_json
def classify(
    sources: Sources,
    folder: Path | None,
    config_file: Path | None,
    as_json: bool,
) -> None:
    """Print a verdict for each message, in order.

    The columns are label, confidence, sure or unsure, and where the message is.

    \b
    Examples:
      nbstream classify new.eml --model model
      nbstream classify Inbox.mbox --model model --json
    """
    import orjson

    from nbstream.model.verdicts import as_records
    from nbstream.sources.batching import in_batches

    classifier = _load(folder, config_file, sources)
    out = sys.stdout.buffer
    for items, features in in_batches(sources.items(None if out.isatty() else "classifying"), classifier.extract):
        verdicts = classifier.verdicts(features, [item.scope for item in items])
        if as_json:
            text = b"\n".join(map(orjson.dumps, as_records([safe(item.location) for item in items], verdicts)))
        else:
            pairs = zip(verdicts, items, strict=True)
            text = "\n".join(
                [verdict_columns(each.label, each.confidence, each.unsure, item.location) for each, item in pairs]
            ).encode()
        out.write(text + b"\n")
        out.flush()


@click.command(cls=SourceCommand, metavar="(ID | SOURCE)...")
@options.model_folder
@options.scope
@click.option("--top", default=10, show_default=True, type=click.IntRange(min=1), help="Pieces on each side.")
@options.as_json
def explain(
    sources: Sources,
    folder: Path | None,
    config_file: Path | None,
    top: int,
    as_json: bool,
) -> None:
    """Show the words and headers that decided a verdict.

    Weights are log-odds, and add up to the score. --json lists every one.
    An ID, a verdict's or a Message-ID, is explained by the cluster's model as it is now, unless --model is given.

    \b
    Examples:
      nbstream explain new.eml --model model
      nbstream explain mail.raw:3:1042
    """
    import orjson

    ids = list(filter(is_id, sources.given))
    named = find_items(ids, config_file) if ids else []
    classifier = cluster_classifier(config_file) if ids and not folder else _load(folder, config_file, sources)
    for item in itertools.chain(named, sources.instead(each for each in sources.given if each not in ids).items()):
        why = classifier.explain(item.message, tenant=item.scope.tenant, user=item.scope.user)
        record = why.verdict.as_record(safe(item.location))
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
            for source, text, weight, scope in [piece for piece in why.evidence if piece.weight * sign > 0][:top]:
                whose = "" if item.scope == SHARED else f"{scope:7} "
                click.echo(f"  {weight:+9.3f}  {whose}{safe(source):14} {safe(text)}")
                rest -= weight
        click.echo(
            f"  {rest:+9.3f}  all other evidence\n  {why.score:+9.3f}  score, {why.verdict.label} against {why.rival}"
        )


def _load(folder: Path | None, config_file: Path | None, sources: Sources) -> "Classifier":
    from nbstream.classifier import Classifier

    if folder and not options.has_settings(config_file):
        classifier = Classifier.load(folder)
    else:
        config = options.load(config_file)
        classifier = Classifier.load(folder or config.model.dir, unsure_below=config.verdicts.unsure_below)
    if not classifier.is_trained and sources.scope == SHARED:
        click.echo("the model needs mail of two labels before it can classify; see `nbstream train --help`", err=True)
    return classifier
