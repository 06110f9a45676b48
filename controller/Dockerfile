# From the repository's root:
#   docker build -f controller/Dockerfile -t clustercidr-controller:0.1.0 .
# To pack a binary that is built already, in the folder DIR:
#   docker build -f controller/Dockerfile -t clustercidr-controller:0.1.0 --build-arg BINARY=prebuilt DIR

# "compiled" or "prebuilt".
ARG BINARY=compiled
# It must have glibc and libgcc.
ARG BASE=gcr.io/distroless/cc-debian13:nonroot

# Docker's legacy builder runs the stage that is not chosen too, so each must get through in the other's context.
FROM docker.io/library/rust:1.95-trixie AS compiled
ARG BINARY
WORKDIR /src
COPY . .
RUN if [ "$BINARY" = compiled ]; then \
        cargo build --profile dist --locked --package clustercidr-controller && \
        cp target/dist/clustercidr-controller /; \
    fi

FROM scratch AS prebuilt
COPY . /

FROM ${BINARY} AS binary

FROM ${BASE}
COPY --from=binary /clustercidr-controller /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/clustercidr-controller"]
CMD ["run"]
