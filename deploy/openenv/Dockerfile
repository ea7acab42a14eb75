# OpenEnv's tools build from this folder alone, so put the wheel here first. From the repository's root:
#     pip wheel --no-deps --wheel-dir deploy/openenv/dist .
FROM python:3.11-slim

COPY dist/ /wheels/
RUN pip install --no-cache-dir "$(ls /wheels/dispatchlab-*.whl)[openenv]"

ENV DISPATCHLAB_ENV=shipment HOME=/tmp
USER 65532:65532
EXPOSE 8000
HEALTHCHECK --start-period=30s \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/health')"]
CMD exec dispatchlab serve "$DISPATCHLAB_ENV" --host 0.0.0.0 --port 8000
