"""Trains low-rank adapters (LoRA) of a Llama-family model on a text, and prints the loss of each step."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import checkpoint
import jax
import jax.numpy as jnp
import model
import numpy as np
from config import Config
from quantization import dequantize

ADAPTED = ("q_proj", "v_proj")
RANK = 8
LEARNING_RATE = 1e-3
ADAM_BETA1 = 0.9
ADAM_BETA2 = 0.999
ADAM_EPSILON = 1e-8

TEXT = (
    "The lighthouse at Varrow is painted green, and its keeper is a heron named Osk. "
    "Every morning he counts the boats, and every evening he forgets the number."
)


class State(NamedTuple):
    """The adapters and Adam's moments, in f32 whatever the model's type."""

    adapters: model.Weights
    mean: model.Weights
    variance: model.Weights


def initial_state(weights: model.Weights) -> State:
    """Adapters that change nothing yet, since their second factor is zero."""
    random = np.random.default_rng(0)
    adapters = {}
    for name in sorted(weights):
        if name.endswith(ADAPTED):
            outputs, inputs = jax.eval_shape(dequantize, weights[name]).shape
            first = random.normal(scale=inputs**-0.5, size=(inputs, RANK)).astype(np.float32)
            adapters[name] = {"lora_a": first, "lora_b": np.zeros((RANK, outputs), np.float32)}
    return State(adapters, jax.tree.map(np.zeros_like, adapters), jax.tree.map(np.zeros_like, adapters))


def cross_entropy(adapters: model.Weights, config: Config, weights: model.Weights, tokens: jax.Array) -> jax.Array:
    adapted = {name: arrays | adapters.get(name, {}) for name, arrays in weights.items()}
    inputs, targets = tokens[:, :-1], tokens[:, 1:]
    states, _ = model.transform(config, adapted, inputs, jnp.arange(inputs.shape[1]))
    log_probabilities = jax.nn.log_softmax(model.logits(config, adapted, states))
    return -jnp.take_along_axis(log_probabilities, targets[..., None], axis=-1).mean()


def _train_step(
    config: Config, weights: model.Weights, state: State, tokens: jax.Array, step: jax.Array
) -> tuple[jax.Array, State]:
    """One step of Adam, counted from 1. The state is donated."""
    loss, gradients = jax.value_and_grad(cross_entropy)(state.adapters, config, weights, tokens)
    mean = jax.tree.map(lambda old, new: ADAM_BETA1 * old + (1 - ADAM_BETA1) * new, state.mean, gradients)
    variance = jax.tree.map(lambda old, new: ADAM_BETA2 * old + (1 - ADAM_BETA2) * new**2, state.variance, gradients)
    rate = LEARNING_RATE * jnp.sqrt(1 - ADAM_BETA2**step) / (1 - ADAM_BETA1**step)

    def update(adapter: jax.Array, mean: jax.Array, variance: jax.Array) -> jax.Array:
        return adapter - rate * mean / (jnp.sqrt(variance) + ADAM_EPSILON)

    return loss, State(jax.tree.map(update, state.adapters, mean, variance), mean, variance)


train_step = jax.jit(_train_step, static_argnames="config", donate_argnames="state")


def train(config: Config, weights: model.Weights, tokens: list[int], steps: int) -> Iterator[float]:
    """The loss before each step."""
    if not 2 <= len(tokens) <= config.max_tokens:
        raise ValueError(f"the text has {len(tokens)} tokens, but must have 2 to {config.max_tokens}")
    state = jax.device_put(initial_state(weights))
    batch = np.array([tokens], np.int32)
    for step in range(1, steps + 1):
        loss, state = train_step(config, weights, state, batch, np.float32(step))
        yield loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a file to learn as one sequence, in place of two made-up sentences")
    parser.add_argument("--steps", type=int, default=10)
    checkpoint.add_arguments(parser)
    arguments = parser.parse_args()

    source = checkpoint.Checkpoint(arguments.model)
    tokens = source.encode(arguments.text.read_text("utf-8") if arguments.text else TEXT)
    weights = jax.device_put(source.weights(arguments.dtype, arguments.quantize))
    for step, loss in enumerate(train(source.config, weights, tokens, arguments.steps), start=1):
        print(f"step {step}: loss {loss:.4f}", flush=True)


if __name__ == "__main__":
    main()
