# From the top of the repository: docker build --file deploy/Dockerfile --tag rater-monitor .

FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md requirements.lock ./
COPY monitor monitor
COPY plugins/rater_monitor_plugins plugins/rater_monitor_plugins
RUN python -m venv /opt/rater-monitor \
    && /opt/rater-monitor/bin/pip install --no-cache-dir --constraint requirements.lock ".[apprise,postgres]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/rater-monitor rater-monitor \
    && install -d -m 0700 -o rater-monitor -g rater-monitor /var/lib/rater-monitor
COPY --from=build /opt/rater-monitor /opt/rater-monitor
ENV PATH=/opt/rater-monitor/bin:$PATH \
    XDG_CACHE_HOME=/var/lib/rater-monitor/cache \
    MPLCONFIGDIR=/var/lib/rater-monitor/cache/matplotlib
USER 10001:10001
WORKDIR /var/lib/rater-monitor
VOLUME /var/lib/rater-monitor
EXPOSE 8750
# The empty ProxyHandler keeps HTTP_PROXY from capturing the request.
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8750/healthz', timeout=10)"]
ENTRYPOINT ["rater-monitor"]
CMD ["run", "--config", "/etc/rater-monitor/config.toml"]
