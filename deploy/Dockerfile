# From the repository's root: docker build -f deploy/Dockerfile -t nbstream .
FROM python:3.13-slim

# With a generic processor, the kernels compiled here are valid on every host.
ENV PATH=/opt/nbstream/bin:$PATH NUMBA_CPU_NAME=generic
COPY pyproject.toml constraints.txt README.md /src/
COPY nbstream /src/nbstream
RUN python -m venv /opt/nbstream && /opt/nbstream/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src
# Every kernel: those of each mode, the one for lessons of format 1, Kafka's, and the one for reports.
RUN /opt/nbstream/bin/python -I -c "from nbstream import Classifier as C; C().warm_up(); C('bernoulli').warm_up()"
RUN /opt/nbstream/bin/python -I -c "from nbstream import Classifier as C; C().extract([b'text']).format1_keys"
RUN /opt/nbstream/bin/python -I -c "from nbstream.kafka import batch; batch.warm_up()"
RUN /opt/nbstream/bin/python -I -c "from nbstream.mail import reports; reports.warm_up()"
RUN install -d -o 10001 -g 10001 -m 700 /var/lib/nbstream

ENV NBSTREAM_MODEL__DIR=/var/lib/nbstream/model NBSTREAM_HTTP__HOST=0.0.0.0
USER 10001:10001
VOLUME /var/lib/nbstream
EXPOSE 9464
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz', timeout=5)"]
ENTRYPOINT ["nbstream"]
CMD ["run"]
