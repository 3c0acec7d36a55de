FROM --platform=$BUILDPLATFORM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN --mount=type=cache,target=/go/pkg/mod go mod download
# By name, since `docker build --check` of Docker 29.2 takes "." for ignored.
COPY cmd cmd
COPY internal internal
COPY schemas schemas
COPY scripts/rootfs scripts/
ARG TARGETOS
ARG TARGETARCH
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOOS=$TARGETOS GOARCH=$TARGETARCH scripts/rootfs /rootfs

FROM scratch
COPY --from=build /rootfs /
USER 65532:65532
WORKDIR /etc/millrace
# Loopback would be out of a scraper's reach. Whoever runs the container decides who reaches the port.
ENV PATH=/usr/local/bin MILLRACE_LISTEN=:9710
EXPOSE 9710
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["millrace", "health"]
CMD ["millrace", "--help"]
