"""Compile every kernel into the cache, the commonest first, but for the reader's. `jit.meanwhile` runs this."""

from nbstream.classifier import Classifier
from nbstream.mail import render, reports

if __name__ == "__main__":
    render.render_batch = render.render_batch.py_func  # type: ignore[attr-defined]
    Classifier().warm_up()

    from nbstream.kafka import batch

    batch.warm_up()
    reports.warm_up()
    Classifier("bernoulli").warm_up()
