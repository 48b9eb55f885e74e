"""The peers of src/arrays. It answers each job on stdin with a line of JSON. Usage: arrays.py FOLDER"""
import functools
import json
import os
import sys
import time

folder = sys.argv[1]
os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/inductor"
os.environ["TRITON_CACHE_DIR"] = f"{folder}/triton"

import cupy
import numpy
import torch

torch.set_grad_enabled(False)
torch.manual_seed(17)
a, b = torch.randn(2, 16384, 4096, device="cuda")
SAMPLE = 509


def chain(xp, a, b):
    return xp.tanh(a * b + 0.5) * a - xp.exp(-b * b)


compiled = functools.cache(lambda: torch.compile(lambda a, b: chain(torch, a, b)))


@functools.cache
def minilm():
    from transformers import BertConfig, BertModel

    shape = dict(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
    with torch.device("cuda"):
        bert = BertModel(BertConfig(**shape), add_pooling_layer=False).eval()
    bert.save_pretrained(folder)
    return bert.half()


def integers(x, below):
    return (x.abs() * 1e6).int() % below


def embedding(texts, length):
    tokens = integers(a[:texts, :length], 30522)
    return lambda: torch.nn.functional.normalize(minilm()(tokens).last_hidden_state.mean(1))


@functools.lru_cache(3)
def prepare(name, peer):
    """Makes what is not timed, and gives what is."""
    xp, on = (cupy, cupy.from_dlpack) if peer == "CuPy" else (torch, lambda x: x)
    x, y = on(a), on(b)

    def product(dtype):
        left, right = (on(whole[:4096].to(dtype)) for whole in (a, b))
        return lambda: left @ right

    def softmax():
        powers = cupy.exp(x - x.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    match name:
        case "chain":
            return (lambda: compiled()(a, b)) if peer == "torch.compile" else lambda: chain(xp, x, y)
        case "small":
            p, q = x[0, :1000], y[0, :1000]
            return lambda: p + q
        case "sum" | "rows" | "columns":
            axis = {"sum": (), "rows": (1,), "columns": (0,)}[name]
            return lambda: x.sum(*axis)
        case "softmax":
            return softmax if xp is cupy else lambda: x.softmax(1)
        case "cumulative":
            return lambda: x.reshape(-1).cumsum(0)
        case "matmul" | "matmul32" | "tensorCores":
            return product({"matmul": torch.bfloat16, "matmul32": torch.float32, "tensorCores": torch.float16}[name])
        case "transpose":
            return (lambda: cupy.ascontiguousarray(x.T)) if xp is cupy else lambda: x.T.contiguous()
        case "bincount":
            values = on(integers(a, 256).reshape(-1))
            return lambda: xp.bincount(values, minlength=256)
        case "topk":
            return lambda: x.reshape(64, -1).topk(10).values
        case "sort":
            return (lambda: cupy.sort(x.reshape(-1))) if xp is cupy else lambda: x.reshape(-1).sort().values
        case "query":
            embed = embedding(1, 16)
            return lambda: embed().cpu()
        case "batch" | "batchGraph":
            return embedding(256, 128)


def timed(call, calls):
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(calls):
        call()
    torch.cuda.synchronize()
    return {"milliseconds": 1000 * (time.perf_counter() - began) / calls}


def inputs():
    for name, x in (("a", a), ("b", b)):
        numpy.save(f"{folder}/{name}.npy", x.cpu().numpy())
    return {"torch": torch.__version__, "cupy": cupy.__version__}


def model():
    minilm()
    return {}


def first():
    call = compiled()
    return timed(lambda: call(a, b), 1)


def sample(name, peer):
    flat = prepare(name, peer)().reshape(-1)
    return flat[:: -(-len(flat) // SAMPLE) | 1].tolist()


def repeat(name, peer, calls):
    call = prepare(name, peer)
    call()
    return timed(call, int(calls))


JOBS = {job.__name__: job for job in (inputs, model, first, sample, repeat)}
for line in sys.stdin:
    job, *arguments = line.split()
    print(json.dumps(JOBS[job](*arguments)), flush=True)
