# The daemon and the worker in one image. From the top of the checkout:
#
#   docker build --file deploy/Dockerfile --tag kiln:0.2.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /kiln
COPY . .
RUN cargo build --release --locked

# A worker takes only the jobs of clients whose LLVM has the same bytes. If yours come from another
# image, such as ROCm's, copy the three programs into that one instead.
FROM debian:12-slim
ARG LLVM=19
# The packages must follow the clients', so they are not pinned here.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates "lld-$LLVM" "llvm-$LLVM" \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s "/usr/lib/llvm-$LLVM" /opt/llvm \
    && install -d -o 10001 -g 10001 /var/cache/kiln
COPY --from=build /kiln/target/release/kiln /kiln/target/release/kilnd /kiln/target/release/kiln-worker /usr/local/bin/
ENV KILN_DIR=/var/cache/kiln
USER 10001:10001
EXPOSE 7878
CMD ["kiln-worker", "--toolchain", "/opt/llvm/bin"]
