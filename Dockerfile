FROM python:3.12-slim

# "torch" adds the neural models, and "images" also embeds pictures. PyPI's torch for Linux is a CUDA build of
# several GB, so the CPU build is the default here.
ARG EXTRAS=torch
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu

COPY constraints.txt /source/
RUN if [ -n "$EXTRAS" ]; then \
        pip install --no-cache-dir -c /source/constraints.txt --index-url "$TORCH_INDEX" --no-deps torch; \
    fi
COPY . /source
RUN pip install --no-cache-dir -c /source/constraints.txt "/source${EXTRAS:+[$EXTRAS]}" \
    && rm -r /source \
    && useradd --uid 1000 --create-home recengine \
    && install -d -o recengine -m 700 /data

USER 1000
WORKDIR /data
ENV RECENGINE_DATA_DIR=/data NUMBA_CACHE_DIR=/data/kernels HF_HOME=/data/huggingface PYTHONUNBUFFERED=1
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["recengine"]
CMD ["serve", "--host", "0.0.0.0"]
