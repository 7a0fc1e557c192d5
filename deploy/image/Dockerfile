# From the project's root: docker build --file deploy/image/Dockerfile --tag stream-detector .
ARG BASE=python:3.13-slim-trixie

FROM $BASE AS build
RUN apt-get update && apt-get install --yes --no-install-recommends binutils
WORKDIR /source
COPY . .
RUN sh deploy/image/install.sh /opt/stream-detector

FROM $BASE
# The base comes without bytecode, which a read-only container would compile again at every start.
RUN python -m compileall -q -x 'site-packages|idlelib|tkinter|turtle' /usr/local/lib/python3.*
COPY --from=build /opt/stream-detector /opt/stream-detector
# So that a volume which is mounted there belongs to our user.
RUN install --directory --owner=10001 --group=10001 /var/lib/stream-detector
ENV PATH=/opt/stream-detector/bin:$PATH \
    XDG_CACHE_HOME=/tmp/cache \
    XDG_DATA_HOME=/tmp/data \
    STREAM_DETECTOR_METRICS_HOST=0.0.0.0 \
    STREAM_DETECTOR_METRICS_PORT=9464
USER 10001:10001
WORKDIR /tmp
EXPOSE 9464
ENTRYPOINT ["stream-detector"]
CMD ["--help"]
