"""Reads a checkpoint in Hugging Face's layout: the config, the weights and the tokenizer."""

import argparse
import json
from pathlib import Path
from typing import Any

import huggingface_hub
import jax.numpy as jnp
import jinja2.sandbox
import numpy as np
import safetensors
import tokenizers
from config import Config
from quantization import quantize

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DTYPES = {"f32": jnp.float32, "bf16": jnp.bfloat16, "f16": jnp.float16}
FILES = ["*config.json", "tokenizer.json", "chat_template.jinja", "model*.safetensors"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a folder, or a name on Hugging Face")
    parser.add_argument("--dtype", choices=DTYPES, default="bf16", help="the type of weights and activations")
    parser.add_argument("--quantize", choices=["int8", "int4"], help="store the layers' matrices as integers")


class Checkpoint:
    def __init__(self, model: str) -> None:
        is_folder = Path(model).is_dir()
        self.folder = Path(model if is_folder else huggingface_hub.snapshot_download(model, allow_patterns=FILES))
        self.config = Config.from_json(json.loads((self.folder / "config.json").read_text("utf-8")))
        self.tokenizer = tokenizers.Tokenizer.from_file(str(self.folder / "tokenizer.json")).compile()

    def weights(self, dtype: str, quantization: str | None = None) -> dict[str, dict[str, np.ndarray]]:
        """Each module's arrays, on the host: `model.norm.weight` becomes `["norm"]["weight"]`."""
        paths = sorted(self.folder.glob("*.safetensors"))
        if not paths:
            raise FileNotFoundError(f"{self.folder} has no .safetensors file")
        weights: dict[str, dict[str, np.ndarray]] = {}
        for path in paths:
            with safetensors.safe_open(path, framework="numpy") as file:
                for key in file.keys():
                    module, _, name = key.removeprefix("model.").rpartition(".")
                    array = file.get_tensor(key)
                    arrays = weights.setdefault(module, {})
                    if quantization and key.endswith("_proj.weight"):
                        arrays.update(quantize(array, quantization, DTYPES[dtype]))
                    else:
                        arrays[name] = array.astype(DTYPES[dtype])
        return weights

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text).ids)

    def encode_chat(self, message: str) -> list[int]:
        """A user's message in the model's chat template. Without a template, it is plain text."""
        settings = self._optional_json("tokenizer_config.json")
        template_file = self.folder / "chat_template.jinja"
        source = template_file.read_text("utf-8") if template_file.exists() else settings.get("chat_template")
        if not source:
            return self.encode(message)
        special = {name: token_text(settings.get(name)) for name in ["bos_token", "eos_token"]}
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        messages = [{"role": "user", "content": message}]
        text = environment.from_string(source).render(messages=messages, add_generation_prompt=True, **special)
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def stop_tokens(self) -> set[int]:
        settings = self._optional_json("config.json") | self._optional_json("generation_config.json")
        tokens = settings.get("eos_token_id")
        if tokens is None:
            return set()
        return set(tokens) if isinstance(tokens, list) else {tokens}

    def _optional_json(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        return dict(json.loads(path.read_text("utf-8"))) if path.exists() else {}


def token_text(token: str | dict[str, str] | None) -> str:
    return token["content"] if isinstance(token, dict) else token or ""
