"""An evaluation as one self-contained HTML page. Needs the `report` extra."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nbstream.evaluation.replay import Outcome
from nbstream.evaluation.scores import calibration, roc
from nbstream.evaluation.wording import class_rows, confusion_rows, headline

_WORST_SHOWN = 25
_STYLE = """
    body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #1c2430 }
    h2 { margin-top: 2rem } .charts { display: flex; flex-wrap: wrap }
    img { flex: 1 1 20rem; min-width: 0; max-width: 24rem }
    .table { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
    td, th { padding: .25rem .75rem; border-bottom: 1px solid #d8dee6; text-align: right }
    td:first-child, th:first-child { text-align: left }
"""


def render_report(title: str, outcomes: Sequence[Outcome], summary: dict[str, Any]) -> str:
    mistakes = sorted((each for each in outcomes if each.is_error), key=lambda each: -each.verdict.confidence)
    worst = [
        [place, verdict.message_id or "", truth, verdict.label or "none", f"{verdict.confidence:.4f}"]
        for place, truth, verdict in mistakes[:_WORST_SHOWN]
    ]
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>nbstream eval: {escape(title)}</title><style>{_STYLE}</style>
<h1>nbstream eval</h1><p>{escape(title)}</p><p>{"<br>".join(map(escape, headline(summary)))}</p>
<div class="charts">{_learning_curve(outcomes)}{_roc(outcomes, summary)}{_calibration(outcomes)}</div>
<h2>Classes</h2>{_table(class_rows(summary))}
<h2>Confusion matrix</h2>{_table(confusion_rows(summary))}
<h2>Worst mistakes</h2>{_table([["message", "Message-ID", "truth", "verdict", "confidence"], *worst])}
</html>
"""


def _learning_curve(outcomes: Sequence[Outcome]) -> str:
    axes = _axes("Learning curve", "messages classified", "errors so far")
    axes.plot(np.arange(1, len(outcomes) + 1), np.cumsum([outcome.is_error for outcome in outcomes]))
    return _image(axes)


def _roc(outcomes: Sequence[Outcome], summary: dict[str, Any]) -> str:
    is_spam_filter = "ham_as_spam" in summary
    names = ("ham called spam", "spam caught") if is_spam_filter else ("false positive rate", "true positive rate")
    axes = _axes("ROC" if is_spam_filter else "ROC, each class against the rest", *names)
    for label in ["spam"] if is_spam_filter else summary["classes"]:
        axes.plot(*roc(outcomes, label))
    axes.set_xscale("symlog", linthresh=0.001)  # a good filter's whole story is at the left edge
    axes.set_xlim(0, 1)
    return _image(axes)


def _calibration(outcomes: Sequence[Outcome]) -> str:
    axes = _axes("Calibration", "confidence (verdicts beside each point)", "share that was right")
    sizes, confidences, accuracies = calibration(outcomes)
    axes.plot([0, 1], [0, 1], "--", color="grey")
    axes.plot(confidences, accuracies, "o-")
    for size, confidence, accuracy in zip(sizes, confidences, accuracies, strict=True):
        axes.annotate(
            f"{size:,}", (confidence, accuracy), xytext=(-4, 6), textcoords="offset points", ha="right", size=8
        )
    return _image(axes)


def _axes(title: str, x: str, y: str) -> Axes:
    axes = Figure(figsize=(4.2, 3.4), layout="constrained").add_subplot(title=title, xlabel=x, ylabel=y)
    axes.grid(alpha=0.3)
    return axes


def _image(axes: Axes) -> str:
    svg = io.BytesIO()
    axes.figure.savefig(svg, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return f'<img alt="{axes.get_title()}" src="data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}">'


def _table(rows: Sequence[Sequence[str]]) -> str:
    def row(cells: Iterable[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return (
        f'<div class="table"><table>{row(rows[0], "th")}{"".join(row(each, "td") for each in rows[1:])}</table></div>'
    )
