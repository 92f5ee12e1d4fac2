FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY alembic alembic
COPY app app
COPY betahat betahat
RUN python -m venv /opt/betahat
RUN /opt/betahat/bin/pip install --no-cache-dir --constraint constraints.txt '.[dask]'

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home betahat && install --directory --owner betahat --mode 700 /data
COPY --from=build /opt/betahat /opt/betahat
ENV PATH=/opt/betahat/bin:$PATH BETAHAT_HOST=0.0.0.0 BETAHAT_DATA_DIR=/data
# The solvers' kernels compile for this processor at the first start, and are kept with the data.
ENV NUMBA_CACHE_DIR=/data/kernels
# `docker stop` waits ten seconds, and requests get five more than jobs.
ENV BETAHAT_DRAIN_SECONDS=4
# By number, so that Kubernetes can tell that it is not root.
USER 10001
VOLUME /data
EXPOSE 8000
# An empty ProxyHandler keeps the check from going through `http_proxy`.
HEALTHCHECK --interval=10s --start-period=30s CMD ["python", "-c", "from urllib.request import ProxyHandler, build_opener; from app.settings import Settings; build_opener(ProxyHandler({})).open(f'http://127.0.0.1:{Settings().port}/ready', timeout=5)"]
CMD ["betahat", "serve"]
