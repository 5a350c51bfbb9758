"""Whole models on the host beside onnxruntime, on 2 threads: MiniLM, and ResNet-50 with random weights.

It needs onnx, onnxruntime and huggingface_hub, and downloads MiniLM once.
"""

import time
from functools import partial

import numpy as np
from huggingface_hub import hf_hub_download
from racing import THREADS, race, session_of

import kernels
from kernels.toolchain.cache import temporary_cache
from suites.onnx.test_resnet import with_random_weights

ROUNDS = 9


def sentence(tokens: int) -> dict[str, np.ndarray]:
    ids = np.random.default_rng(tokens).integers(1000, 30000, (1, tokens))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def compare(name: str, model, runs: dict[str, dict[str, np.ndarray]]) -> None:
    start = time.perf_counter()
    executable = kernels.compile(kernels.load_onnx(model), target=kernels.target("host", cores=THREADS))
    ready = time.perf_counter() - start
    session = session_of(model if isinstance(model, str) else model.SerializeToString())
    for label, inputs in runs.items():
        (ours,), (theirs,) = executable.run(inputs).values(), session.run(None, inputs)
        calls = {"ours": partial(executable.run, inputs), "theirs": partial(session.run, None, inputs)}
        mine, peer = race(calls, ROUNDS).values()
        error = np.abs(ours - theirs).max()
        times = f"{1e3 * mine:.2f} | {1e3 * peer:.2f} | {mine / peer:.2f}"
        print(
            f"| {name}, {label} | {times} | {error:.1e} | {len(executable.kernels)} | {ready:.1f} |",
            flush=True,
        )


@temporary_cache()
def main() -> None:
    print(
        "| Model | Ours, ms | onnxruntime, ms | Ratio | Largest difference | Kernels | Load and compile, s |"
    )
    print("|---" * 7 + "|")
    minilm = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    compare("MiniLM", minilm, {f"{tokens} tokens": sentence(tokens) for tokens in (16, 128, 512)})
    random = np.random.default_rng(0)
    image = {"gpu_0/data_0": random.standard_normal((1, 3, 224, 224), np.float32)}
    compare("ResNet-50", with_random_weights("resnet50", random), {"one image": image})


if __name__ == "__main__":
    main()
