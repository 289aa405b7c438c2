"""The example on a tiny random checkpoint, against a second implementation in NumPy and against the CPU back end."""

import json
import string
import subprocess
import sys

import against_cpu
import checkpoint
import generate
import jax
import lora
import model
import numpy as np
import pytest
import quantization
import safetensors.numpy
from config import Config

WIDTH, HIDDEN, HEADS, KEY_HEADS, HEAD_SIZE, LAYERS = 64, 96, 4, 2, 16, 2
ALPHABET = string.ascii_letters + " ,.?:"
CONFIG = {
    "model_type": "llama",
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KEY_HEADS,
    "num_hidden_layers": LAYERS,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100,
}
MATRICES = {
    "self_attn.q_proj": (HEADS * HEAD_SIZE, WIDTH),
    "self_attn.k_proj": (KEY_HEADS * HEAD_SIZE, WIDTH),
    "self_attn.v_proj": (KEY_HEADS * HEAD_SIZE, WIDTH),
    "self_attn.o_proj": (WIDTH, HEADS * HEAD_SIZE),
    "mlp.gate_proj": (HIDDEN, WIDTH),
    "mlp.up_proj": (HIDDEN, WIDTH),
    "mlp.down_proj": (WIDTH, HIDDEN),
}


@pytest.fixture(scope="module")
def arrays():
    random = np.random.default_rng(0)
    arrays = {
        "model.embed_tokens.weight": random.normal(size=(len(ALPHABET), WIDTH)),
        "model.norm.weight": random.uniform(0.5, 1.5, WIDTH),
        "lm_head.weight": random.normal(size=(len(ALPHABET), WIDTH)) / WIDTH**0.5,
    }
    for layer in range(LAYERS):
        for name, shape in MATRICES.items():
            arrays[f"model.layers.{layer}.{name}.weight"] = random.normal(size=shape) / shape[1] ** 0.5
        for name in ["input_layernorm", "post_attention_layernorm"]:
            arrays[f"model.layers.{layer}.{name}.weight"] = random.uniform(0.5, 1.5, WIDTH)
        arrays[f"model.layers.{layer}.self_attn.k_proj.bias"] = random.normal(size=KEY_HEADS * HEAD_SIZE)
    return {name: array.astype(np.float32) for name, array in arrays.items()}


@pytest.fixture(scope="module")
def folder(arrays, tmp_path_factory):
    """A checkpoint in two shards, whose tokens are single characters."""
    folder = tmp_path_factory.mktemp("llama")
    for shard in range(2):
        safetensors.numpy.save_file(dict(list(arrays.items())[shard::2]), folder / f"model-{shard}.safetensors")
    vocabulary = {character: token for token, character in enumerate(ALPHABET)}
    files = {
        "config.json": CONFIG,
        "tokenizer.json": {"model": {"type": "BPE", "vocab": vocabulary, "merges": []}, "decoder": {"type": "Fuse"}},
        "tokenizer_config.json": {"chat_template": "Q: {{ messages[0].content }} A:"},
    }
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents))
    return folder


def reference_logits(arrays, text):
    """Each position's logits in f64, a head at a time, with no cache and with rotations as complex products."""
    arrays = {name: array.astype(np.float64) for name, array in arrays.items()}
    turns = np.exp(1j * np.outer(range(len(text)), CONFIG["rope_theta"] ** -np.linspace(0, 1, HEAD_SIZE // 2, False)))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + CONFIG["rms_norm_eps"]) * arrays[f"{name}.weight"]

    def project(x, name):
        return x @ arrays[f"{name}.weight"].T + arrays.get(f"{name}.bias", 0)

    def rotated(head):
        real, imaginary = np.hsplit(head, 2)
        return (real + 1j * imaginary) * turns

    x = arrays["model.embed_tokens.weight"][[ALPHABET.index(character) for character in text]]
    for layer in (f"model.layers.{number}" for number in range(LAYERS)):
        normed = norm(x, f"{layer}.input_layernorm")
        queries = np.hsplit(project(normed, f"{layer}.self_attn.q_proj"), HEADS)
        keys = np.hsplit(project(normed, f"{layer}.self_attn.k_proj"), KEY_HEADS)
        values = np.hsplit(project(normed, f"{layer}.self_attn.v_proj"), KEY_HEADS)
        heads = []
        for head, query in enumerate(queries):
            group = head * KEY_HEADS // HEADS
            shares = np.tril(np.exp((rotated(query) @ rotated(keys[group]).conj().T).real / HEAD_SIZE**0.5))
            heads.append(shares @ values[group] / shares.sum(1, keepdims=True))
        x = x + project(np.hstack(heads), f"{layer}.self_attn.o_proj")
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = project(normed, f"{layer}.mlp.gate_proj"), project(normed, f"{layer}.mlp.up_proj")
        x = x + project(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return project(norm(x, "model.norm"), "lm_head")


def run_main(script, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script.__file__, *map(str, arguments)])
    script.main()
    return capsys.readouterr().out


def test_prefill_and_decode_give_the_reference_logits_and_donate_the_cache(arrays, folder):
    source, text, length = checkpoint.Checkpoint(str(folder)), "Q: Why A: Sun", len("Q: Why A:")
    weights, tokens = jax.device_put(source.weights("f32")), np.array([source.encode(text)], np.int32)
    logits, cache = model.prefill(source.config, weights, tokens[:, :length], generate.CACHE_STEP)
    steps = [logits]
    for position in range(length, len(text)):
        donated = cache
        logits, cache = model.decode(source.config, weights, tokens[:, position], np.int32(position), cache)
        assert all(array.is_deleted() for array in jax.tree.leaves(donated))
        steps.append(logits)
    assert logits.device.platform == "vulkan"
    np.testing.assert_allclose(np.vstack(steps), reference_logits(arrays, text)[length - 1 :], rtol=0, atol=1e-4)


def test_generate_prints_the_likeliest_answer(arrays, folder, monkeypatch, capsys):
    prompt, answer = "Q: Why A:", ""
    for _ in range(8):
        answer += ALPHABET[reference_logits(arrays, prompt + answer)[-1].argmax()]
    arguments = ["Why", "--model", folder, "--dtype", "f32", "--tokens", 8]
    assert run_main(generate, arguments, monkeypatch, capsys) == answer + "\n"


def test_training_starts_from_the_models_own_loss_and_lowers_it(arrays, folder, monkeypatch, capsys):
    logits = reference_logits(arrays, lora.TEXT[:-1])
    chosen = logits[range(len(logits)), [ALPHABET.index(character) for character in lora.TEXT[1:]]]
    expected = np.mean(np.log(np.exp(logits).sum(1)) - chosen)
    output = run_main(lora, ["--model", folder, "--dtype", "f32", "--steps", 2], monkeypatch, capsys)
    first, second = (float(line.split()[-1]) for line in output.splitlines())
    assert first == pytest.approx(expected, abs=1e-4) and second < first


def test_the_comparison_with_the_cpu_passes(folder):
    """The quantised checks also cover f16 and bf16. It is a process of its own, since it sets a flag of the CPU's."""
    checks = ["f32", "int8", "int4", "lora"]
    command = [sys.executable, against_cpu.__file__, "--model", folder, *checks]
    done = subprocess.run(command, capture_output=True, text=True)
    verdicts = [line.split(":")[0] for line in done.stdout.splitlines()]
    assert (done.returncode, verdicts) == (0, [f"ok {name}" for name in checks]), done.stdout + done.stderr


@pytest.mark.parametrize(("kind", "levels", "bits"), [("int8", 127, 8), ("int4", 7, 4)])
def test_a_quantised_weight_is_within_half_a_step(kind, levels, bits):
    weight = np.random.default_rng(1).normal(size=(3, 64)).astype(np.float32)
    weight[0, :32] = 0
    layer = quantization.quantize(weight, kind, np.float32)
    errors = np.abs(np.asarray(jax.jit(quantization.dequantize)(layer)) - weight).reshape(6, 32)
    steps = np.abs(weight).reshape(6, 32).max(1, keepdims=True) / levels
    assert np.all(errors <= 0.5001 * steps) and layer[kind].nbytes * 8 == weight.size * bits


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gpt2"}, "type is gpt2"),
        ({"hidden_act": "gelu"}, "activation is gelu"),
        ({"rope_scaling": {"rope_type": "yarn"}}, "scaling is yarn"),
        ({"quantization_config": {"bits": 4}}, "quantised already"),
    ],
)
def test_another_architecture_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Config.from_json(CONFIG | change)


def test_llama3_scaling_gives_the_frequencies_of_transformers():
    """The expected values are `inv_freq` of transformers 5.27's `LlamaRotaryEmbedding`."""
    rope = {"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64}
    config = Config.from_json(CONFIG | {"rope_scaling": {"rope_type": "llama3", **rope}})
    expected = [1.0, 0.5623413, 0.2443846, 0.06430987, 0.01304226, 0.007029266, 0.003952847, 0.002222849]
    assert config.rotary_frequencies == pytest.approx(expected, rel=1e-6)


def test_a_sequence_beyond_the_sliding_window_is_refused():
    with pytest.raises(ValueError, match="9 tokens are more than the model's limit of 8"):
        next(generate.greedy(Config.from_json(CONFIG | {"sliding_window": 8}), {}, [1, 2, 3, 4], 5))
