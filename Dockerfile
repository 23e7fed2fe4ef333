# torch's wheel brings CUDA 13 and NCCL with it, so the host needs only driver 580 or later.
FROM python:3.15-slim-trixie

ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PYTHONUNBUFFERED=1

# torch.compile needs a compiler; Python's headers are in the base image. `vintagelm sync` needs ssh and rclone.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ openssh-client \
    && rm -rf /var/lib/apt/lists/*
COPY --from=rclone/rclone:1.71.0 /usr/local/bin/rclone /usr/local/bin/rclone

WORKDIR /opt/vintagelm
# The dependencies first, in a layer that outlasts changes to the code.
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; extras = p['optional-dependencies']; \
print(*p['dependencies'], *extras['gguf'], *extras['hf'], sep='\n')" > needed.txt \
    && pip install --no-cache-dir --constraint constraints.txt --requirement needed.txt
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt ".[gguf,hf]"

# raw/, data/ (with compiled kernels), runs/ and every cache lie on this one volume.
ENV XDG_CACHE_HOME=/workspace/.cache
VOLUME /workspace
WORKDIR /workspace
ENTRYPOINT ["/opt/vintagelm/scripts/entrypoint"]
CMD ["doctor"]
