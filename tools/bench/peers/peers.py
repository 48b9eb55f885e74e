"""The Python peers. Answers each job named on stdin with one line of JSON.

Usage: python3 peers.py PTX MODEL SEED
"""

import json
import statistics
import sys
import time

import cupy
import numpy
import safetensors.torch
import torch
from cuda.core import Device, LaunchConfig, ObjectCode, launch

N, BATCHES, BATCH = 256, 101, 200
ptx, model, seed = sys.argv[1], sys.argv[2], int(sys.argv[3])
module = cupy.RawModule(path=ptx)


def time_launches(make_batch, synchronize):
    """The arguments are made once, outside the timed loop, which favours the peers."""
    host = numpy.random.default_rng(seed).integers(0, 2**32, N, dtype=numpy.uint32)
    x, y = cupy.asarray(host), cupy.zeros(N, dtype=cupy.uint32)
    cupy.cuda.Device().synchronize()
    batch = make_batch(numpy.uint32(3), x, y, numpy.int32(N))
    times = []
    for _ in range(2 * BATCHES):
        start = time.perf_counter()
        batch()
        times.append((time.perf_counter() - start) * 1e6 / BATCH)
        synchronize()
    assert (y.get() == host * numpy.uint32(3 * 2 * BATCHES * BATCH)).all()
    return {"launch": statistics.median(times[BATCHES:])}


def launch_cupy():
    kernel = module.get_function("bump")

    def make_batch(*args):
        def batch():
            for _ in range(BATCH):
                kernel((1,), (N,), args)

        return batch

    with cupy.cuda.Stream(non_blocking=True) as stream:
        return time_launches(make_batch, stream.synchronize)


def launch_cuda_core():
    device = Device(0)
    device.set_current()
    stream = device.create_stream()
    with open(ptx, "rb") as file:
        kernel = ObjectCode.from_ptx(file.read()).get_kernel("bump")
    config = LaunchConfig(grid=1, block=N)

    def make_batch(a, x, y, n):
        x, y = x.data.ptr, y.data.ptr

        def batch():
            for _ in range(BATCH):
                launch(stream, config, kernel, a, x, y, n)

        return batch

    return time_launches(make_batch, stream.sync)


def load_safetensors():
    start = time.perf_counter()
    tensors = safetensors.torch.load_file(model, device="cuda")
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start

    with open(model, "rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
    right, total = cupy.zeros(1, dtype=cupy.uint64), 0
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        values = (tensors[name].data_ptr(), (8 + length + begin) // 8, (end - begin) // 8, seed)
        module.get_function("consume")((1024,), (256,), (*map(numpy.uint64, values), right))
        total += end - begin
    assert int(right.get()[0]) * 8 == total
    del tensors
    torch.cuda.empty_cache()
    return {"firstLoad": total / 1e9 / seconds}


def ready():
    torch.zeros(1, device="cuda")
    torch.cuda.synchronize()
    return {}


JOBS = {job.__name__: job for job in (ready, launch_cupy, launch_cuda_core, load_safetensors)}
for line in sys.stdin:
    print(json.dumps(JOBS[line.strip()]()), flush=True)
