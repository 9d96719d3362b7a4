"""Transformer encoders from the Hugging Face hub or a folder, pinned to one revision."""

from functools import partialmethod
from pathlib import Path
from typing import Any, NamedTuple

import torch

from data_pipeline.errors import InputError, need
from data_pipeline.simd.floats import HAS_BFLOAT16
from data_pipeline.storage.digests import digest, path_digest

#: Settings, vocabularies and safetensors. No pickle or code is ever fetched.
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]


class HubModel(NamedTuple):
    """A model's files on this machine. Make one with `locate`."""

    name: str
    folder: Path
    #: The hub's commit, or for a local folder a digest of its files. A saved model records it.
    revision: str

    @classmethod
    def locate(cls, name: str, revision: str = "") -> "HubModel":
        """Download the model if need be: at `revision`, or without one at its newest."""
        if Path(name).is_dir():
            found = digest([path_digest(file) for file in sorted(Path(name).glob("*.*")) if file.is_file()])
            if revision not in ("", found):
                raise InputError(f"the encoder in {name} has changed since this model was trained with it.")
            return cls(name, Path(name), found)
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils.tqdm import tqdm

        class LateBar(tqdm):
            """Files that are here already need no progress bar."""

            __init__ = partialmethod(tqdm.__init__, delay=2)

        try:
            # From a folder, transformers cannot ask the hub to convert a model, as it may for a name.
            folder = Path(
                snapshot_download(name, revision=revision or None, allow_patterns=_FILES, tqdm_class=LateBar)
            )
        except Exception as error:  # The hub's client raises the errors of whichever HTTP library it uses.
            raise _unloadable(name, error) from error
        return cls(name, folder, folder.name)

    def load(self, dtype: torch.dtype, kind: str = "AutoModel", **settings: Any) -> tuple[Any, Any]:
        """The tokenizer, and the network as the transformers class `kind`, with `settings` in its config."""
        library, config = self._library(), self.config(**settings)
        # Eager attention is the faster one in bfloat16 on a CPU.
        options = {"dtype": dtype, "attn_implementation": "eager" if dtype == torch.bfloat16 else None}
        safe = {"config": config, "trust_remote_code": False}
        try:
            with torch.random.fork_rng(devices=[]):  # Loading draws any weight that the file lacks.
                network = getattr(library, kind).from_pretrained(
                    self.folder, use_safetensors=True, **options, **safe
                )
            return library.AutoTokenizer.from_pretrained(self.folder, **safe), network.eval()
        except (OSError, ValueError, AttributeError) as error:
            raise _unloadable(self.name, error) from error

    def config(self, **settings: Any) -> Any:
        """The transformers config, with `settings` changed."""
        try:
            config = self._library().AutoConfig.from_pretrained(
                self.folder, trust_remote_code=False, **settings
            )
        except (OSError, ValueError) as error:
            raise _unloadable(self.name, error) from error
        if config.is_encoder_decoder:
            raise InputError(f"{self.name} is an encoder-decoder. Name an encoder, such as a RoBERTa.")
        return config

    def layer_two_thirds_up(self) -> int:
        """The number, from 1, of the layer at two thirds of the network's depth."""
        return max(1, 2 * self.config().num_hidden_layers // 3)

    @staticmethod
    def _library() -> Any:
        library = need("transformers", "context")
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
        return library


def fastest_dtype(device: str) -> torch.dtype:
    """bfloat16 on a processor that has it, and otherwise float32."""
    return torch.bfloat16 if HAS_BFLOAT16 and device == "cpu" else torch.float32


def _unloadable(name: str, error: Exception) -> InputError:
    cause = (str(error).splitlines() or [type(error).__name__])[0]
    return InputError(f"cannot load the encoder {name}: {cause.rstrip('.')}. Check its name, or its folder.")
