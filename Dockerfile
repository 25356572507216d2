# gpureel's command and Python module. This file has never been built: its authors had no Docker engine. The tests run
# the same pip commands outside a container.
#
#   docker build -t gpureel .
#   docker run --rm -v "$PWD:/data" gpureel summary run.reel
#
# The image has neither CUDA nor ROCm, so it reads and exports files. To record, install /wheels/*.whl in your own.
FROM rust:1-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv && python3 -m venv /venv
COPY . /source
RUN /venv/bin/pip wheel --no-deps --wheel-dir /wheels /source

FROM python:3.13-slim-bookworm
COPY --from=build /wheels /wheels
RUN pip install --no-cache-dir /wheels/*.whl
WORKDIR /data
ENTRYPOINT ["gpureel"]
