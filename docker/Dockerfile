# Build from the checkout's root: docker build -f docker/Dockerfile -t cemnode .

FROM python:3.11-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY cemnode /source/cemnode
COPY models /source/models
RUN python -m venv /opt/cemnode && /opt/cemnode/bin/pip install --no-cache-dir "/source[postgresql]"

FROM python:3.11-slim
COPY --from=build /opt/cemnode /opt/cemnode
COPY docker/cemnode.toml /etc/cemnode/cemnode.toml
RUN useradd --system --uid 911 cemnode && install -d -m 700 -o cemnode /var/lib/cemnode
ENV PATH=/opt/cemnode/bin:$PATH CEMNODE_CONFIG=/etc/cemnode/cemnode.toml
USER 911
VOLUME /var/lib/cemnode
EXPOSE 11112 8080
HEALTHCHECK --interval=30s --timeout=15s --start-period=30s CMD ["cemnode", "health"]
ENTRYPOINT ["cemnode"]
CMD ["serve"]
