"""Prints calls of every operation as JSON, one a line, each with NumPy's result. See numpy.check.ts."""
import base64
import io
import json
import re

import numpy as np

np.seterr(all="ignore")
rng = np.random.default_rng(17)
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]


def encode(value):
    if isinstance(value, (np.ndarray, np.generic)):
        value = np.asarray(value)
        base = value
        while isinstance(base.base, np.ndarray):
            base = base.base
        if not base.flags.c_contiguous or base.dtype != value.dtype or value.size == 0:
            base = value = value.copy(order="C")
        return {
            "bytes": base64.b64encode(base.tobytes()).decode(),
            "dtype": value.dtype.name,
            "shape": value.shape,
            "strides": [stride // value.itemsize for stride in value.strides],
            "offset": (value.ctypes.data - base.ctypes.data) // value.itemsize,
        }
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [encode(item) for item in value]
    return {"number": str(value).replace("inf", "Infinity")} if value in (np.inf, -np.inf) else value


def case(name, args, compute, ulps=0, **more):
    """With `ulps`, floats may differ by that many units in the last place of `scale`, or of themselves."""
    try:
        expected = encode(compute())
    except (TypeError, ValueError, OverflowError, IndexError):
        expected = "throws"
    print(json.dumps({"name": name, "args": encode(args), "expected": expected, "ulps": ulps, **more}))


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [0, 1, 2, 7, 33, 100, most - 1, most, *([least, -1, -2, -7] if least else [])]
        return np.array(values, dtype)
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, 0.1, 0.5, 1, 1.5, 2.5, 3, 1000.3, limits.max, np.inf]
    return np.array([*sizes, *(-size for size in sizes[1:]), -0.0, np.nan], dtype)


def values(dtype, *shape, spread=100):
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if dtype in FLOATS:
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(0 if dtype[0] == "u" else -spread, spread, shape).astype(dtype)


def layouts(dtype):
    x = values(dtype, 5, 6, 37)
    return [x, x.transpose(2, 0, 1), x[::-1, 1:, ::-3], np.broadcast_to(x[:, :1], x.shape), x[:, :0]]


def function(name):
    return getattr(np, re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), name))


def elementwise():
    exact = "abs negative positive sign signbit square ceil floor round trunc isnan isinf isfinite sqrt"
    rough = "exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
    for name in f"{exact} logicalNot bitwiseInvert reciprocal {rough}".split():
        # Beyond a cast, integers take the same path through all functions of floats.
        dtypes = FLOATS if name in rough.split()[1:] + ["reciprocal"] else DTYPES
        for dtype in dtypes[1:] if name in ("round", "positive") else dtypes:
            x = edges(dtype)[::-1]
            case(name, [x], lambda: function(name)(x), 4 * (name in rough.split()))
    exact = """add subtract multiply divide maximum minimum equal notEqual less lessEqual greater
        greaterEqual logicalAnd logicalOr logicalXor bitwiseAnd bitwiseOr bitwiseXor bitwiseLeftShift
        bitwiseRightShift remainder floorDivide copysign nextafter"""
    rough = ["pow", "atan2", "hypot", "logaddexp"]
    for name in exact.split() + rough:
        for dtype in FLOATS + ["int8"] if name in rough[1:] + ["copysign", "nextafter"] else DTYPES:
            a, b = edges(dtype)[:, None], edges(dtype)
            b = b[b >= 0] if name == "pow" and dtype in INTEGERS else b
            loose = name in ("maximum", "minimum", "nextafter")
            case(name, [a, b], lambda: function(name)(a, b), 4 * (name in rough), anyZero=loose)
    for i, left in enumerate(DTYPES):
        a = edges(left)
        for right in DTYPES:
            # NumPy leaves a float that an integer cannot hold undefined.
            x = a[(a > -1) & (a < 100)] if left in FLOATS and right in INTEGERS else a
            case("astype", [x, right], lambda: x.astype(right))
        for right in DTYPES[:i]:
            b = edges(right)[:, None]
            case("add", [a, b], lambda: a + b)
        for scalar in (3, 0.1, -300, True):
            case("subtract", [scalar, a], lambda: scalar - a)
            case("less", [a, scalar], lambda: a < scalar)
        for x in layouts(left):
            other = values(left, x.shape[-1])
            case("where", [x > other, x, other], lambda: np.where(x > other, x, other))
        for low, high in [(1, 50), (-300, 300)][: 1 if left == "bool" else 2]:
            case("clip", [a, {"min": low, "max": high}], lambda: np.clip(a, low, high))
    a, b = np.array([2**63 - 1, -1, 5]), np.array([[2**63], [2**63 - 1], [5]], "uint64")
    case("less", [a, b], lambda: a < b)


def reductions():
    names = {"variance": np.var, "norm": np.linalg.vector_norm}
    for name in "sum prod max min argmax argmin any all mean variance std norm".split():
        reduce = names.get(name) or function(name)
        rounds = name in ("sum", "prod", "mean", "variance", "std", "norm")

        def check(x, **options):
            def compute():
                result = reduce(x, **options)
                wide = rounds and x.dtype.kind == "f"
                return reduce(x.astype("float64"), **options).astype(result.dtype) if wide else result

            scale = float(np.abs(x[np.abs(x) < 1e4].astype(float)).sum()) ** 0.5 if name == "sum" else 1
            case(name, [x, options], compute, 32 * rounds, scale=scale, anyZero=True)

        for dtype in DTYPES:
            check(values(dtype, 3, 21), axis=1)
        for x in layouts("float32"):
            for axis in (0, 1, -1, *([] if name[:3] == "arg" else [(0, 2), ()])):
                check(x, axis=axis, keepdims=axis == 1)
            check(x)
        for dtype in FLOATS:
            odd = [[1, np.nan, 3, np.nan], [np.inf, 1, np.inf, 2], [-np.inf] * 4, [np.inf, -np.inf, 0, 0]]
            check(np.array(odd, dtype), axis=1)
        if name != "prod":
            x = values("float32", 20001)
            check(x)
            check(x.reshape(6667, 3), axis=0)
    x = values("float32", 4, 9)
    case("variance", [x, {"axis": 0, "correction": 1}], lambda: np.var(x, axis=0, ddof=1), 16)
    for order in (0, 1, 3, np.inf, -np.inf):
        case("norm", [x, {"axis": 1, "ord": order}], lambda: np.linalg.vector_norm(x, axis=1, ord=order), 16)
    for x in [*layouts("float32")[:4], values("float16", 3, 130), values("float64", 2, 17000)]:
        for axis in (0, -1):
            powers = np.exp(x.astype("float64") - x.max(axis, keepdims=True))
            case("softmax", [x, {"axis": axis}], lambda: (powers / powers.sum(axis, keepdims=True)).astype(x.dtype), 16)
    for x in [*layouts("int16"), *(values(dtype, 40, 2) for dtype in DTYPES), values("float32", 2, 9001)]:
        for axis in (0, -1):
            wide = x.astype("float64") if x.dtype.kind == "f" else x
            expected = np.cumsum(wide, axis).astype(np.cumsum(x, axis).dtype)
            case("cumulativeSum", [x, {"axis": axis}], lambda: expected, 16, scale=1)
    x = values("int32", 5)
    case("cumulativeSum", [x, {"includeInitial": True}], lambda: np.cumulative_sum(x, include_initial=True))


def ordering():
    mixed = [rng.permutation(np.tile(edges(dtype), 3)) for dtype in DTYPES]
    long = [values("float32", 4100), values("int8", 2, 4200), values("float16", 4097)]
    for x in [*mixed, *layouts("float32"), *long]:
        for axis in (0, -1) if x.ndim == 3 else (-1,):
            order = np.argsort(x, axis, kind="stable")
            down = np.flip(x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
            case("sort", [x, {"axis": axis}], lambda: np.sort(x, axis), anyZero=True)
            case("argsort", [x, {"axis": axis}], lambda: order)
            case("takeAlongAxis", [x, order, {"axis": axis}], lambda: np.take_along_axis(x, order, axis))
            for largest, ranked in ((True, down), (False, order)) if x.dtype in ("float32", "int8") else ():
                best = np.take(ranked, range(2), axis)
                top = {"values": np.take_along_axis(x, best, axis), "indices": best}
                case("topk", [x, 2, {"axis": axis, "largest": largest}], lambda: top)
            if x.size < 1000 and x.ndim == 1:
                case("argsort", [x, {"descending": True}], lambda: down)
                case("sort", [x, {"descending": True}], lambda: x[down], anyZero=True)
    for x in mixed:
        for side in ("left", "right"):
            among = np.sort(x[:9])
            case("searchsorted", [among, x, {"side": side}], lambda: np.searchsorted(among, x, side))
    for x in [*mixed, *layouts("int8")[2:]]:
        found = np.unique(x, return_index=True, return_inverse=True, return_counts=True)
        case("unique", [x], lambda: dict(zip(["values", "indices", "inverseIndices", "counts"], found)))
        case("nonzero", [x], lambda: np.nonzero(x))
    for dtype in INTEGERS:
        x = np.abs(values(dtype, 301))[1:]
        for length in (101, 13000):
            case("bincount", [x, length], lambda: np.bincount(x.astype(int), minlength=length))
    tenths = np.arange(-3, 14) / 10
    for x in (values("float64", 300), values("int16", 9, 9), tenths, edges("float64"), np.ones(3), np.ones(0)):
        for options in ({}, {"bins": 10, "range": (0, 1)}, {"bins": [-1, 0, 0.3, 1]}):
            case("histogram", [x, options], lambda: dict(zip(["counts", "edges"], np.histogram(x, **options))) | (
                {"edges": np.array(options["bins"])} if len(options) == 1 else {}))


def indexing():
    for x in [*layouts("float32"), *(values(dtype, 4, 3, 5) for dtype in ("bool", "int16", "uint64"))]:
        case("reshape", [x, [-1, 5]], lambda: x.reshape(-1, 5))
        case("transpose", [x], lambda: x.T)
        case("permuteDims", [x, [1, -1, 0]], lambda: x.transpose(1, 2, 0))
        case("matrixTranspose", [x], lambda: x.mT)
        case("moveaxis", [x, 0, -1], lambda: np.moveaxis(x, 0, -1))
        case("flip", [x, {"axis": [0, 2]}], lambda: np.flip(x, (0, 2)))
        case("expandDims", [x, {"axis": -2}], lambda: np.expand_dims(x, -2))
        case("squeeze", [x[:1]], lambda: x[:1].squeeze())
        case("broadcastTo", [x[:1], [2, *x.shape]], lambda: np.broadcast_to(x[:1], (2, *x.shape)))
        case("slice", [x, -1, [1, 99], [-2, None, -2]], lambda: x[-1, 1:99, -2::-2])
        case("copy", [x], x.copy)
        other = values("int8", *x.shape)
        for axis in (0, -1):
            case("concat", [[x, other, x], {"axis": axis}], lambda: np.concat([x, other, x], axis))
            case("stack", [[x, x], {"axis": axis}], lambda: np.stack([x, x], axis))
            for indices in ([2, -1, 2], np.array([[0, -3], [2, 2]], "int32"), np.array([99], "uint8")):
                if x.size == 0 and np.max(indices) == 99:
                    continue
                case("take", [x, indices, {"axis": axis}], lambda: np.take(x, indices, axis))
                new = np.take(values(x.dtype.name, *x.shape), np.arange(np.size(indices)).reshape(np.shape(indices)), axis, mode="wrap")

                def scattered():
                    result = x.copy()
                    result[(..., indices) if axis else indices] = new
                    return result

                case("scatter", [x, indices, new, {"axis": axis}], scattered)
        row, changed = values(x.dtype.name, x.shape[2]), x.copy()
        changed[1, ::2] = row
        case("withSlice", [x, [1, [None, None, 2]], row], lambda: changed)
        for axes in (1, 3):
            chosen = values("bool", *x.shape[:axes])
            case("mask", [x, chosen], lambda: x[chosen])


def products():
    shapes = [((5,), (5,)), ((3, 5), (5,)), ((5,), (2, 5, 3)), ((2, 1, 3, 5), (4, 5, 2)), ((2, 3, 17), (17, 66))]
    for dtype in DTYPES:
        pairs = [(values(dtype, *a), values(dtype, *b)) for a, b in shapes[: None if dtype in ("float32", "int32") else 2]]
        x = values(dtype, 9, 16)
        pairs += [(x, x.T), (x.T[1:], x[::-1, 2:9]), (x[:, :0], x.T[:0]), (x, x)]
        for a, b in pairs:
            for cublas in (True, False) if dtype in FLOATS else (True,):
                case("matmul", [a, b, {"cublas": cublas}], lambda: a @ b, 4, scale=4)


def creation():
    for args in ([5], [2, -7, -3], [3, 3]):
        case("arange", args, lambda: np.arange(*args))
    case("arange", [0, 1, 0.3], lambda: np.arange(0, 1, 0.3).astype("float32"))
    for count in (0, 1, 7):
        case("linspace", [-1, 0.7, count, {"dtype": "float64"}], lambda: np.linspace(-1, 0.7, count))
    for dtype in DTYPES:
        case("eye", [2, 3, {"dtype": dtype}], lambda: np.eye(2, 3, dtype=dtype))
        case("full", [[2, 3], 7, {"dtype": dtype}], lambda: np.full((2, 3), 7, dtype))
        x = values(dtype, 3, 4)
        for stored in (x, np.asfortranarray(x), x.astype(x.dtype.newbyteorder(">")), x[:0], x[0, 0], x[0]):
            file = io.BytesIO()
            np.save(file, stored)
            case("load", [{"file": base64.b64encode(file.getvalue()).decode()}], lambda: stored.astype(dtype))


for group in (elementwise, reductions, ordering, indexing, products, creation):
    group()
