"""Makes seeded models, and records transformers' logits for them in float32."""
import json
import os
import re

import numpy as np
import torch
import transformers

import ggufs

# Each has room for its tokenizer's tokens, and no token that ends a text.
TOKENIZER = {
    "added_tokens": [],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
}


def shape(family, width, hidden, heads, kv_heads, head, layers=1, vocabulary=2048, **rest):
    return dict(
        model_type=family, hidden_size=width, intermediate_size=hidden, num_attention_heads=heads,
        num_key_value_heads=kv_heads, head_dim=head, num_hidden_layers=layers, vocab_size=vocabulary,
        max_position_embeddings=8192, bos_token_id=None, eos_token_id=None, pad_token_id=None, **rest,
    )


def rope(kind, base, factor, **rest):
    return {"rope_parameters": dict(rope_type=kind, rope_theta=base, factor=factor, **rest)}


def llama3(context):
    return rope("llama3", 5e5, 8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=context)


def gemma(window, **rest):
    kinds = {"full_attention": rope("linear", 1e6, 8.0)["rope_parameters"], "sliding_attention": None}
    return dict(sliding_window=window, rope_parameters=kinds, **rest)


def qwen_moe(width, hidden, heads, kv_heads, head, experts, used, **rest):
    experts = dict(num_experts=experts, num_experts_per_tok=used, moe_intermediate_size=hidden, norm_topk_prob=True)
    return shape("qwen3_moe", width, 2 * hidden, heads, kv_heads, head, **experts, **rest)


def usual_mix(name):
    if name.endswith(".gate.weight"):
        return "F32"
    return "Q6_K" if any(part in name for part in ("v_proj", "down_proj", "lm_head")) else "Q4_K"


def every_type():
    kinds = iter(ggufs.TYPES * 2)
    return lambda _: next(kinds)


def small_cases():
    """Name, configuration, the type of each matrix (none makes a folder too), and prompts' lengths."""
    small = dict(layers=2, vocabulary=96)
    lengths = [83, 5]
    yield "Llama 2", shape("llama", 32, 44, 2, 2, 16, attention_bias=True, mlp_bias=True, **small), None, lengths
    yield "Llama 3", shape("llama", 64, 64, 4, 1, 16, tie_word_embeddings=True, **llama3(64), **small), None, lengths
    yield "Mistral", shape("mistral", 32, 64, 2, 1, 24, sliding_window=20, **small), None, lengths
    yarn = rope("yarn", 1e6, 4.0, original_max_position_embeddings=2048)
    yield "Qwen2", shape("qwen2", 48, 64, 3, 1, 16, **yarn, **small), None, lengths
    yield "Qwen3", shape("qwen3", 32, 64, 2, 1, 32, **small), None, [*lengths, 63]
    yield "Gemma 3", shape("gemma3_text", 32, 32, 1, 1, 16, 6, 96, **gemma(20, query_pre_attn_scalar=16)), None, lengths
    yield "Mixtral", shape("mixtral", 32, 32, 2, 1, 16, num_local_experts=4, **small), None, lengths
    yield "Qwen3-MoE", qwen_moe(32, 32, 2, 1, 16, 6, 3, **small), None, lengths
    yield "Mixtral, stacked", shape("mixtral", 32, 64, 2, 1, 16, num_local_experts=3, norm_topk_prob=False, **small), None, [9]
    raw = qwen_moe(32, 32, 2, 1, 16, 6, 3, mlp_only_layers=[0], **small) | dict(norm_topk_prob=False)
    yield "Qwen3-MoE with a plain layer, not normalising", raw, None, [9]
    yield "every weight type", shape("llama", 256, 256, 4, 1, 64, **small), every_type(), [18, 3]


def real_cases():
    short = [1, 2, 7, 33, 63, 64, 65, 130, 300]
    many = [2100, 700, *short, *range(10, 40)]
    eight = shape("llama", 4096, 14336, 32, 8, 128, **llama3(1024))
    yield "Llama 3 8B in Q4_K_M", eight, usual_mix, [5000, *many]
    one = shape("llama", 2048, 8192, 32, 8, 64)
    yield "Llama 3.2 1B, tied", one | dict(vocab_size=128256, tie_word_embeddings=True), usual_mix, short
    for kind in "BF16", "Q8_0":
        yield f"Llama 3 8B in {kind}", eight, lambda _: kind, many
    for kind in ggufs.TYPES:
        yield f"Llama 3.2 1B in {kind}", one, lambda _: kind, [*short, *range(10, 22)]
    yield "every weight type", shape("llama", 2048, 2048, 16, 16, 128, 2), every_type(), many
    yield "Mistral", shape("mistral", 1024, 3584, 8, 2, 128, 2, sliding_window=500), None, many
    yield "SmolLM2 135M", shape("llama", 576, 1536, 9, 3, 64, 2, tie_word_embeddings=True), None, many
    yield "Qwen2.5 0.5B", shape("qwen2", 896, 4864, 14, 2, 64, 2), None, many
    yield "Qwen2.5 0.5B in Q5_0", shape("qwen2", 896, 4864, 14, 2, 64, 2), lambda _: "Q5_0", many
    yield "Qwen3 4B in Q4_K_M", shape("qwen3", 2560, 9728, 32, 8, 128), usual_mix, many
    yield "Qwen3 30B-A3B in Q4_K_M", qwen_moe(2048, 768, 32, 4, 128, 128, 8), usual_mix, many
    yield "Qwen3-MoE", qwen_moe(1024, 384, 8, 2, 128, 24, 4), None, many
    yield "Mixtral 8x7B in Q4_K_M", shape("mixtral", 4096, 14336, 32, 8, 128), usual_mix, many
    yield "Mixtral", shape("mixtral", 512, 1792, 8, 2, 64), None, many
    yield "Gemma 3 270M", shape("gemma3_text", 640, 2048, 4, 1, 256, 6, **gemma(512)), None, many
    yield "Gemma 3 1B in Q4_0", shape("gemma3_text", 1152, 6912, 4, 1, 256, 2, **gemma(512)), lambda _: "Q4_0", many


def seeded(settings, type_of, random, device):
    """Weights are large enough for attention to be sharp, so that a wrong position or window shows."""
    config = transformers.AutoConfig.for_model(**settings)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    matrices = {}
    for name, weight in model.named_parameters():
        if weight.dim() == 1:
            centre = name.endswith("norm.weight") and config.model_type != "gemma3_text"
            weight.copy_(torch.from_numpy(random.normal(centre, 0.3, len(weight))).bfloat16())
            continue
        deviation = (1.5 if "q_proj" in name else 1) * weight.shape[-1] ** -0.5
        kind = type_of(name) if type_of else "BF16"
        matrices[name] = kind, ggufs.random_matrix(kind, weight, deviation, random)
    return model, matrices


def run(model, prompt, steps, rows):
    """The logits of the prompt's last rows and of each greedy step, the tokens of those steps, and the rows
    at which the last expert chosen scores almost as the first left out."""
    gaps, routers = [], [layer.mlp.gate for layer in model.model.layers if hasattr(layer.mlp, "gate")]

    def note_gap(router, _, results):
        best = results[0].topk(router.top_k + 1).values
        gaps.append(best[-rows:, -2] - best[-rows:, -1])

    hooks = [router.register_forward_hook(note_gap) for router in routers]
    output = model(torch.tensor([prompt], device=model.device), logits_to_keep=rows)
    logits, tokens = [output.logits[0]], []
    while len(tokens) < steps:
        token = output.logits[:, -1:].argmax(-1)
        tokens.append(token.item())
        output = model(token, past_key_values=output.past_key_values)
        logits.append(output.logits[0])
    for hook in hooks:
        hook.remove()
    layers = [torch.cat(gaps[i :: len(routers)]).tolist() for i in range(len(routers))]
    ties = [row for row, gaps in enumerate(zip(*layers)) if min(gaps) < 0.01]
    return torch.cat(logits).cpu().numpy(), tokens, ties


@torch.no_grad()
def record(out, real):
    for i, (name, settings, type_of, lengths) in enumerate(real_cases() if real else small_cases()):
        if not re.search(os.environ.get("WARPLINE_REFERENCE_MODELS", ""), name):
            continue
        random = np.random.default_rng(i)
        model, matrices = seeded(settings, type_of, random, "cuda" if real else "cpu")
        requests = []
        for j, length in enumerate(lengths):
            prompt = random.integers(0, settings["vocab_size"], length).tolist()
            rows = min(length, 8 if settings["vocab_size"] > 10_000 else 100)
            logits, tokens, ties = run(model, prompt, 4, rows)
            logits.tofile(out / f"{i}-{j}.f32")
            requests.append({"prompt": prompt, "rows": rows, "tokens": tokens, "ties": ties, "logits": f"{i}-{j}.f32"})

        vocabulary = lambda writer: ggufs.write_byte_level(writer, TOKENIZER, "gpt-2")
        # llama.cpp's converter has no form for a mixture with plain layers.
        if "mlp_only_layers" not in settings:
            ggufs.write_model(out / f"{i}.gguf", model, vocabulary, matrices)
            yield {"name": f"{name}, as GGUF", "path": f"{i}.gguf", "requests": requests}
        if not type_of:
            model.bfloat16().save_pretrained(out / str(i), save_original_format="stacked" not in name)
            (out / f"{i}/tokenizer.json").write_text(json.dumps(TOKENIZER))
            yield {"name": f"{name}, as a folder", "path": str(i), "requests": requests}


def record_blocks(out):
    random = np.random.default_rng(2)
    for kind in ggufs.TYPES:
        blocks, values = ggufs.random_blocks(kind, 64, 0.05, random)
        blocks.tofile(out / f"{kind}.blocks")
        values.astype(np.float32).tofile(out / f"{kind}.f32")
        yield kind
