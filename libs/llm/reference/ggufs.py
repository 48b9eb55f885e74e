"""Writes transformers' models as GGUF with the gguf package, as llama.cpp's converter does."""
import gguf
import numpy as np
import torch

Type = gguf.GGMLQuantizationType

# Where a block has its float16 scale and its minimum, and the ratio of them that centres it on zero.
SCALES = {
    "Q8_0": {0: 1}, "Q4_0": {0: 1}, "Q4_1": {0: 1, 2: -7.5}, "Q5_0": {0: 1}, "Q5_1": {0: 1, 2: -15.5},
    "Q2_K": {80: 1, 82: 1.5}, "Q3_K": {108: 1}, "Q4_K": {0: 1, 2: 7.5}, "Q5_K": {0: 1, 2: 15.5},
    "Q6_K": {208: 1}, "IQ4_NL": {0: 1}, "IQ4_XS": {0: 1},
}
TYPES = ["F32", "F16", "BF16", *SCALES, "MXFP4"]
ARCHITECTURES = {
    "llama": "llama", "mistral": "llama", "mixtral": "llama", "qwen2": "qwen2", "qwen3": "qwen3",
    "qwen3_moe": "qwen3moe", "gemma3_text": "gemma3",
}


def random_blocks(kind, count, deviation, random):
    """Blocks in which every bit pattern may occur, and the weights that the gguf package reads in them."""
    elements, size = gguf.GGML_QUANT_SIZES[Type[kind]]
    if elements == 1:
        values = random.normal(0, deviation, (count, 256)).astype(np.float32)
        blocks = gguf.quantize(values, Type[kind]).view(np.uint8)
        return blocks, gguf.dequantize(blocks, Type[kind])
    blocks = random.integers(0, 256, (count, size), np.uint8)
    variation = random.uniform(0.5, 1.5, count) * random.choice([-1, 1], count)

    def scaled(scale):
        if kind == "MXFP4":
            blocks[:, 0] = 127 + np.round(np.log2(scale * abs(variation)))
        for at, ratio in SCALES.get(kind, {}).items():
            blocks[:, at : at + 2] = (scale * ratio * variation).astype(np.float16).view(np.uint8).reshape(-1, 2)
        return gguf.dequantize(blocks, Type[kind])

    return blocks, scaled(deviation / scaled(1.0).std())


def random_matrix(kind, weight, deviation, random):
    """Fills a parameter from a pool of blocks, which is quick at any size, and gives its bytes."""
    blocks, values = random_blocks(kind, 1021, deviation, random)
    if kind in TYPES[:3] and weight.numel() % 256:
        blocks, values = blocks.reshape(values.size, -1), values.reshape(-1, 1)
    chosen = random.integers(0, len(blocks), weight.numel() // values.shape[1])
    pool = torch.from_numpy(values).to(weight.device)
    weight.copy_(pool[torch.from_numpy(chosen).to(weight.device)].view_as(weight))
    return blocks[chosen].reshape(*weight.shape[:-1], -1)


def write_settings(writer, model):
    config = model.config
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(model.model.layers[0].self_attn.head_dim)
    writer.add_value_length(model.model.layers[0].self_attn.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(rope["rope_theta"])
    if hasattr(config, "num_experts_per_tok"):
        writer.add_expert_count(config.num_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
    if hasattr(config, "moe_intermediate_size"):
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)
    if getattr(config, "sliding_window", None):
        writer.add_sliding_window(config.sliding_window)
    if rope["rope_type"] in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
    if rope["rope_type"] == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if rope["rope_type"] == "llama3":
        scaled = model.model.rotary_emb.inv_freq.cpu().numpy()
        plain = rope["rope_theta"] ** -(np.arange(len(scaled)) / len(scaled))
        writer.add_tensor("rope_freqs.weight", (plain / scaled).astype(np.float32))


def write_model(path, model, write_vocabulary, matrices=None):
    """`matrices` holds the type and bytes of those that are not to be F32."""
    config = model.config
    architecture = ARCHITECTURES[config.model_type]
    [known_as] = [key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture]
    names = gguf.get_tensor_name_map(known_as, config.num_hidden_layers)
    writer = gguf.GGUFWriter(path, architecture)
    write_settings(writer, model)
    write_vocabulary(writer)
    for name, weight in model.named_parameters():
        kind, data = (matrices or {}).get(name) or ("F32", weight.detach().float().cpu().numpy())
        if architecture == "gemma3" and name.endswith("norm.weight"):
            data = data + 1
        if architecture == "llama" and (".q_proj" in name or ".k_proj" in name):
            half = model.model.layers[0].self_attn.head_dim // 2
            data = data.reshape(-1, 2, half, *data.shape[1:]).swapaxes(1, 2).reshape(data.shape)
        pieces = {name + ".weight" * (".experts." in name): data}
        if name.endswith("gate_up_proj"):
            halves = zip(("gate", "up"), np.split(data, 2, axis=1))
            pieces = {name.replace("gate_up", part) + ".weight": np.ascontiguousarray(half) for part, half in halves}
        for name, data in pieces.items():
            writer.add_tensor(names.get_name(name, (".weight", ".bias")), data, raw_dtype=Type[kind])
    finish(writer)


def write_byte_level(writer, tokenizer, pre):
    """`tokenizer` is the content of tokenizer.json."""
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {name: token["id"] for name, token in added.items()}
    names = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(names)
    writer.add_token_types([1 if name not in added else 3 if added[name]["special"] else 4 for name in names])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
