"""Records what the Python tokenizers and chat templates make of awkward texts."""
import inspect
import io
import json
import random
from pathlib import Path

import gguf
import sentencepiece
import tokenizers
import transformers
from huggingface_hub import snapshot_download
from tokenizers import models, normalizers, pre_tokenizers, processors, trainers
from transformers.convert_slow_tokenizer import TikTokenConverter, generate_merges
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

import ggufs

TRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
# As in the tokenizer.json of Mistral NeMo.
TEKKEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PARTS = [
    *" \t\n\r\x0b\x04\x85\xa0\u2003\u2028\ufeff\u200d▁<>/'", "  ", "    ", "\r\n", "\n\n", "the", " the", "The", "KERNEL",
    "camelCase", "'s", "'LL", "'ſ", "1", "23", "4567", "٣٤", "½", "...", "?!", "é", "e\u0301", "\u0316\u0301", "ß", "İ",
    "日本語", "한글", "\u1112\u1161", "नमस्ते", "мир", "😀", "👩‍👩‍👧", "𝕏", "<think>", "<s>", "</s>", "<|im_end|>",
]
chooser = random.Random(1)
TEXTS = ["", *("".join(chooser.choices(PARTS, k=chooser.randint(1, 14))) for _ in range(600))]
PROSE = (Path(__file__).parents[3] / "LICENSE").read_text()
CORPUS = [*PROSE.splitlines(), *(text for text in TEXTS[:300] if "😀" not in text)]

# It uses what real templates do: white space control, a namespace, slices, filters and JSON.
TEMPLATE = """{{- bos_token }}
{%- set state = namespace(turns=0) %}
{% if tools is not none %}
  {% for tool in tools %}
{{ tool | tojson(indent=2) }}
  {% endfor %}
{% endif %}
{%- for message in messages %}
  {%- set state.turns = state.turns + 1 %}
  {{- '<|im_start|>' + message.role | upper + ' ' ~ state.turns ~ '\\n' + message.content.split('</think>')[-1] | trim }}
  {%- if 'tool_calls' in message %}{{ message.tool_calls[0].function.arguments | tojson }}{% endif %}
  {{- message.tool_call_id if message.tool_call_id is defined }}{{ eos_token }}
{% endfor %}
{{ messages[::-1][0].content | length if add_generation_prompt }}"""
CALL = {"name": "weather", "arguments": {"city": "Zürich <b>", "days": [1, 2.5, None, True]}}
TOOL = {"name": "weather", "description": 'Says "rain"', "parameters": {"type": "object", "properties": {}}}
CHATS = [
    [{"role": "user", "content": "Hello"}],
    [
        {"role": "system", "content": " Be brief. {{ 1 }}\n"},
        {"role": "user", "content": "Is 1 < 2? 日本語 😀"},
        {"role": "assistant", "content": "<think>Hm</think>\nYes", "toolCalls": [CALL]},
        {"role": "tool", "content": "rain", "toolCallId": "a1"},
    ],
]


def case(name, path, tokenizer):
    """`tokenizer` is from the tokenizers package."""
    texts = [*TEXTS, PROSE]
    control = [tokenizer.encode(text).ids for text in texts]
    tokenizer.encode_special_tokens = True
    plain = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
    return {"name": name, "path": str(path), "texts": texts, "plain": plain, "control": control}


def as_folder(out, name, tokenizer):
    (out / name).mkdir()
    tokenizer.save(str(out / name / "tokenizer.json"))
    return case(f"{name}, as a folder", out / name, tokenizer)


def as_gguf(out, name, folder, pre, start=None):
    writer = gguf.GGUFWriter(out / f"{name}.gguf", "llama")
    ggufs.write_byte_level(writer, json.loads((folder / "tokenizer.json").read_text()), pre)
    if start is not None:
        writer.add_bos_token_id(start)
    ggufs.finish(writer)
    return case(f"{name}, as GGUF", out / f"{name}.gguf", tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")))


def starting(tokenizer):
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))])


def byte_level(out, name, pre, pattern):
    is_qwen = pre == "qwen2"
    tokenizer = tokenizers.Tokenizer(models.BPE(ignore_merges=not is_qwen))
    tokenizer.normalizer = normalizers.NFC() if is_qwen else None
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([
        pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ])
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=1200, initial_alphabet=alphabet, show_progress=False))
    tokenizer.add_special_tokens(["<s>", "<|im_end|>"])
    tokenizer.add_tokens(["<think>"])
    if not is_qwen:
        starting(tokenizer)
    yield as_folder(out, name, tokenizer)
    yield as_gguf(out, name, out / name, pre, tokenizer.token_to_id("<s>"))


def sentence_pieces(out):
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=trained, model_type="bpe", vocab_size=900, byte_fallback=True,
        normalization_rule_name="identity", remove_extra_whitespaces=False, allow_whitespace_only_pieces=True, minloglevel=2,
    )
    original = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    ids = range(original.vocab_size())
    writer = gguf.GGUFWriter(out / "pieces.gguf", "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list([original.id_to_piece(i) for i in ids])
    writer.add_token_scores([original.get_score(i) for i in ids])
    writer.add_token_types([2 if original.is_unknown(i) else 3 if original.is_control(i) else 6 if original.is_byte(i) else 1 for i in ids])
    ggufs.finish(writer)
    texts = [*TEXTS, PROSE]
    yield {"name": "SentencePiece, as GGUF", "path": str(out / "pieces.gguf"), "texts": texts, "plain": original.encode(texts)}

    vocab = {original.id_to_piece(i): i for i in ids}
    merges = generate_merges(vocab, [(piece, original.get_score(i)) for piece, i in vocab.items()])
    # Merges that made a control token would be a fault of this vocabulary, which real ones lack.
    merges = [pair for pair in merges if vocab["".join(pair)] > 2]
    classes = {
        "Llama 2": (transformers.LlamaTokenizer, {"legacy": True}),
        "Mistral": (transformers.LlamaTokenizer, {}),
        "Gemma": (transformers.GemmaTokenizer, {}),
    }
    for name, (make, options) in classes.items():
        tokenizer = make(vocab=vocab, merges=merges, **options).backend_tokenizer
        if name == "Llama 2":  # As its own tokenizer.json has it.
            tokenizer.pre_tokenizer = None
            tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        starting(tokenizer)
        yield as_folder(out, name, tokenizer)


def record(out):
    trained = Path(snapshot_download(TRAINED, allow_patterns=["*.json", "*.txt"]))
    yield case("SmolLM2, as a folder", trained, tokenizers.Tokenizer.from_file(str(trained / "tokenizer.json")))
    yield as_gguf(out, "SmolLM2", trained, "smollm")
    yield from byte_level(out, "Llama 3", "llama-bpe", inspect.signature(TikTokenConverter).parameters["pattern"].default)
    yield from byte_level(out, "Qwen", "qwen2", PRETOKENIZE_REGEX)
    yield from byte_level(out, "Tekken", "tekken", TEKKEN)
    yield from sentence_pieces(out)


def for_transformers(message):
    calls = [{"type": "function", "function": call} for call in message.get("toolCalls", [])]
    more = {"tool_calls": calls, "tool_call_id": message.get("toolCallId")}
    return {"role": message["role"], "content": message["content"]} | {key: value for key, value in more.items() if value}


def record_chats():
    trained = snapshot_download(TRAINED, allow_patterns=["*.json", "*.txt"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained)
    for template, tools in (None, None), (TEMPLATE, None), (TEMPLATE, [TOOL]):
        for messages in CHATS:
            render = lambda tokenize: tokenizer.apply_chat_template(
                [for_transformers(message) for message in messages], chat_template=template, tokenize=tokenize,
                tools=tools and [{"type": "function", "function": tool} for tool in tools],
                add_generation_prompt=True, return_dict=False,
            )
            yield {"path": trained, "template": template, "tools": tools, "messages": messages, "text": render(False), "tokens": render(True)}
