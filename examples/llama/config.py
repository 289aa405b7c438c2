"""The shape of a Llama-family model, from a checkpoint's `config.json`."""

import dataclasses
import math
from typing import Any, Self

MODEL_TYPES = ("llama", "mistral", "qwen2")


@dataclasses.dataclass(frozen=True)
class Config:
    layers: int
    head_size: int
    norm_epsilon: float
    # Radians a position, for each pair of a head's features.
    rotary_frequencies: tuple[float, ...]
    # The most tokens in a sequence. A sliding window is not applied, so it is a limit too.
    max_tokens: int

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> Self:
        if json.get("model_type") not in MODEL_TYPES:
            raise ValueError(f"the model's type is {json.get('model_type')}, but must be one of {MODEL_TYPES}")
        if json.get("hidden_act", "silu") != "silu":
            raise ValueError(f"the activation is {json['hidden_act']}, but must be silu")
        if json.get("quantization_config"):
            raise ValueError("the checkpoint is quantised already: give its original, and --quantize")
        head_size = json.get("head_dim") or json["hidden_size"] // json["num_attention_heads"]
        max_tokens = json["max_position_embeddings"]
        if json.get("sliding_window") and json.get("use_sliding_window", True):
            max_tokens = min(max_tokens, json["sliding_window"])
        frequencies = rotary_frequencies(json, head_size)
        return cls(json["num_hidden_layers"], head_size, json["rms_norm_eps"], frequencies, max_tokens)


def rotary_frequencies(json: dict[str, Any], head_size: int) -> tuple[float, ...]:
    rope = json.get("rope_parameters") or json.get("rope_scaling") or {}
    base = rope.get("rope_theta", json.get("rope_theta", 10_000))
    frequencies = [base ** (-feature / head_size) for feature in range(0, head_size, 2)]
    match rope.get("rope_type", rope.get("type", "default")):
        case "default":
            return tuple(frequencies)
        case "linear":
            return tuple(frequency / rope["factor"] for frequency in frequencies)
        case "llama3":
            return tuple(llama3_frequency(frequency, rope) for frequency in frequencies)
        case other:
            raise ValueError(f"the rotary scaling is {other}, but must be default, linear or llama3")


def llama3_frequency(frequency: float, rope: dict[str, float]) -> float:
    """Slows the rotations that turn seldom within the original context, keeps the fast ones, and blends between."""
    turns = rope["original_max_position_embeddings"] * frequency / math.tau
    kept = (turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"])
    kept = min(max(kept, 0.0), 1.0)
    return frequency * (kept + (1 - kept) / rope["factor"])
