"""Runs the model on xlava and on JAX's CPU back end, and fails if they disagree."""

import argparse
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import checkpoint
import generate
import jax
import lora
import model
import numpy as np

PROMPT = "Why is the sky blue?"
TEXT_TOKENS = 12
# Logits are compared after the prompt and after each of so many more tokens.
DECODE_STEPS = 5
LORA_STEPS = 3

# Sums in another order make other rounding errors, of about the same size. This much more would be a fault.
MOST_ERROR_RATIO = 2
# Adam divides a gradient by its own size, which magnifies the rounding errors of the smallest.
LOSS_TOLERANCE = 1e-3

Result = TypeVar("Result")


class Outcome(NamedTuple):
    agrees: bool
    details: str


class Comparison:
    def __init__(self, source: checkpoint.Checkpoint) -> None:
        self.source = source
        self.prompt = source.encode_chat(PROMPT)

    def text(self) -> Outcome:
        """Greedy tokens in f32 are the same."""
        actual = self._run("vulkan", self._greedy, "f32")
        details = repr(self.source.tokenizer.decode(actual))
        if actual != self._expected_tokens:
            return Outcome(False, f"{details}, but the CPU has {self.source.tokenizer.decode(self._expected_tokens)!r}")
        return Outcome(True, details)

    def logits(self, dtype: str, quantization: str | None = None) -> Outcome:
        """The error against f32 is about as large as the CPU's own in that type."""
        exact = self._exact_logits(quantization) if quantization else self._exact_unquantized_logits
        error = relative_error(self._run("vulkan", self._logits, dtype, quantization), exact)
        cpu_error = relative_error(self._run("cpu", self._logits, dtype, quantization), exact)
        details = f"the logits' error against f32 is {error:.2%}, and the CPU's {cpu_error:.2%}"
        return Outcome(error <= MOST_ERROR_RATIO * cpu_error, details)

    def training(self) -> Outcome:
        """The loss in f32 falls at each step, through the same values."""
        actual = np.array(self._run("vulkan", self._losses, "f32"))
        expected = np.array(self._run("cpu", self._losses, "f32"))
        falls = bool(np.all(np.diff(actual) < 0))
        agrees = np.allclose(actual, expected, rtol=LOSS_TOLERANCE, atol=0)
        return Outcome(falls and agrees, f"the losses are {actual.round(5)}, and the CPU's {expected.round(5)}")

    @functools.cached_property
    def _expected_tokens(self) -> list[int]:
        return self._run("cpu", self._greedy, "f32")

    @functools.cached_property
    def _exact_unquantized_logits(self) -> np.ndarray:
        return self._exact_logits(None)

    def _exact_logits(self, quantization: str | None) -> np.ndarray:
        return self._run("cpu", self._logits, "f32", quantization)

    def _run(
        self, platform: str, work: Callable[[model.Weights], Result], dtype: str, quantization: str | None = None
    ) -> Result:
        with jax.default_device(jax.devices(platform)[0]):
            return work(jax.device_put(self.source.weights(dtype, quantization)))

    def _greedy(self, weights: model.Weights) -> list[int]:
        return list(generate.greedy(self.source.config, weights, self.prompt, TEXT_TOKENS))

    def _logits(self, weights: model.Weights) -> np.ndarray:
        """Every run is fed the same tokens, whatever it would have chosen."""
        config = self.source.config
        cache_size = generate.cache_size(config, len(self.prompt) + TEXT_TOKENS)
        logits, cache = model.prefill(config, weights, np.array([self.prompt], np.int32), cache_size)
        steps = [logits]
        for position, token in enumerate(self._expected_tokens[:DECODE_STEPS], start=len(self.prompt)):
            logits, cache = model.decode(config, weights, np.array([token], np.int32), np.int32(position), cache)
            steps.append(logits)
        return np.stack(jax.device_get(steps))

    def _losses(self, weights: model.Weights) -> list[float]:
        return list(lora.train(self.source.config, weights, self.source.encode(lora.TEXT), LORA_STEPS))


def relative_error(actual: np.ndarray, exact: np.ndarray) -> float:
    return float(np.linalg.norm(centred(actual - exact)) / np.linalg.norm(centred(exact)))


def centred(logits: np.ndarray) -> np.ndarray:
    """A shift of all of a position's logits changes no probability."""
    return logits - logits.mean(axis=-1, keepdims=True)


CHECKS: dict[str, Callable[[Comparison], Outcome]] = {
    "f32": Comparison.text,
    "bf16": lambda comparison: comparison.logits("bf16"),
    "f16": lambda comparison: comparison.logits("f16"),
    "int8": lambda comparison: comparison.logits("f16", "int8"),
    "int4": lambda comparison: comparison.logits("bf16", "int4"),
    "lora": Comparison.training,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"{', '.join(CHECKS)}; by default, all")
    parser.add_argument("--model", default=checkpoint.DEFAULT_MODEL, help="a folder, or a name on Hugging Face")
    arguments = parser.parse_args()
    for name in arguments.checks:
        if name not in CHECKS:
            parser.error(f"there is no check named {name}")

    # Otherwise the CPU keeps f32 between narrow ops, and its error is not that of the type.
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_allow_excess_precision=false"
    comparison = Comparison(checkpoint.Checkpoint(arguments.model))
    failures = 0
    for name in arguments.checks or CHECKS:
        start = time.perf_counter()
        outcome = CHECKS[name](comparison)
        verdict = "ok" if outcome.agrees else "FAILED"
        print(f"{verdict} {name}: {outcome.details} ({time.perf_counter() - start:.0f} s)", flush=True)
        failures += not outcome.agrees
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
