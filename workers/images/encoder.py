"""A pretrained vision network that turns pictures into vectors of length one."""

import hashlib
import logging

import numpy as np
import torch
import transformers
from PIL import Image

from recengine.arrays import Array, unit_rows
from recengine.errors import RecengineError
from recengine.parallel.pool import usable_cores

_CPU_BATCH = 4  # larger batches were measured to be slower


class Encoder:
    """`name` is a Hugging Face model or a folder. Neither its pickles nor its code are loaded."""

    def __init__(self, name: str) -> None:
        transformers.logging.set_verbosity(logging.ERROR)
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        # torch counts the machine's cores, whatever the container's quota.
        torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            self._load(name)
            self.dimensions = int(self.embed([Image.new("RGB", (64, 64))]).shape[1])
        except Exception as error:  # each kind of model and each fault in it raises its own
            raise RecengineError(
                f"The image model {name!r} cannot be used. Name a vision model on Hugging Face, or "
                f"a folder with one, that has safetensors weights and no code of its own. ({error})"
            ) from error

    def _load(self, name: str) -> None:
        # Pillow's preprocessing needs no torchvision, and gives the same vectors on every machine.
        self._processor = transformers.AutoImageProcessor.from_pretrained(
            name, backend="pil", trust_remote_code=False
        )
        network, loaded = transformers.AutoModel.from_pretrained(
            name,
            use_safetensors=True,
            trust_remote_code=False,
            dtype=torch.float32,
            output_loading_info=True,
        )
        # Weights that the files lack are random. A classifier's files lack only the pooling layer.
        missing = set(loaded["missing_keys"])
        if needed := {key for key in missing if not key.startswith("pooler.")}:
            raise ValueError(f"Its files lack weights such as {min(needed)}.")
        self._has_pooler = not missing

        digest = hashlib.sha256(self._processor.to_json_string().encode())
        for key, weights in network.state_dict().items():
            if key not in missing:
                digest.update(weights.contiguous().numpy())
        self.fingerprint = digest.digest()[:16]
        self._network = network.to(self._device).eval()

    def embed(self, pictures: list[Image.Image]) -> Array:
        step = _CPU_BATCH if self._device == "cpu" else len(pictures)
        batches = (pictures[start : start + step] for start in range(0, len(pictures), step))
        return np.concatenate([self._forward(batch) for batch in batches])

    @torch.inference_mode()
    def _forward(self, pictures: list[Image.Image]) -> Array:
        inputs = self._processor(images=pictures, return_tensors="pt").to(self._device)
        # CLIP and its like have a text tower as well.
        output = getattr(self._network, "get_image_features", self._network)(**inputs)
        vectors = output.pooler_output if self._has_pooler else output.last_hidden_state[:, 0]
        return unit_rows(vectors.flatten(1).cpu().numpy())
