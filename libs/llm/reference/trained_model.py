"""Records transformers' greedy answer from a trained model, and llama.cpp's perplexity once quantised."""
import json
import re
import subprocess
from pathlib import Path

import transformers
from huggingface_hub import snapshot_download

import ggufs
from vocabularies import TRAINED

MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is the capital of France?"}]
CONTEXT = 128
TEXT = 2 * (
    "A graphics card was first built to draw pictures, and it does so by running the same small program on many "
    "pieces of data at once. People soon noticed that other problems have this shape too. Weather forecasts, the "
    "folding of proteins and the training of language models all come down to long lists of numbers that are added "
    "and multiplied. The hard part is rarely the arithmetic. It is moving the numbers from memory quickly enough to "
    "keep the processors busy, and so much of the craft lies in reading each value once and using it many times. "
    "A good programmer measures before changing anything, because the slow step is seldom the one that was expected. "
    "When the measurement is done, the fix is often only a few lines long. "
)


def llama_cpp(*command):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout + done.stderr


def record(out):
    folder = Path(snapshot_download(TRAINED, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    prompt = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True, return_tensors="pt")
    answer = model.generate(**prompt, do_sample=False, max_new_tokens=12)[0, prompt["input_ids"].shape[1] :].tolist()

    vocabulary = json.loads((folder / "tokenizer.json").read_text())
    ggufs.write_model(out / "exact.gguf", model, lambda writer: ggufs.write_byte_level(writer, vocabulary, "smollm"))
    llama_cpp("llama-quantize", out / "exact.gguf", out / "quantised.gguf", "Q4_K_M")
    log = llama_cpp("llama-perplexity", "-m", out / "quantised.gguf", "-p", TEXT, "-c", CONTEXT, "-b", CONTEXT, "--chunks", 1)
    yield {
        "folder": str(folder), "messages": MESSAGES, "tokens": answer, "answer": tokenizer.decode(answer, skip_special_tokens=True),
        "quantised": "quantised.gguf", "text": TEXT, "context": CONTEXT, "perplexity": float(re.search(r"PPL = ([\d.]+)", log)[1]),
    }
