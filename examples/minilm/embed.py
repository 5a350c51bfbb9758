"""Embeds sentences with all-MiniLM-L6-v2, and prints how alike each pair is."""

import argparse
import itertools

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import kernels

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The compiler fuses these two loops.",
    "Both loops are merged into one at compile time.",
    "We had soup for lunch.",
]


def embed(sentences: list[str], target: str) -> np.ndarray:
    """A unit vector for each sentence: the mean of its tokens' states."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    # The one executable takes any length.
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    model = kernels.compile(kernels.load_onnx(hf_hub_download(MODEL, "onnx/model.onnx")), target=target)
    vectors = []
    for sentence in sentences:
        ids = np.array([encode(sentence).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors.append(model.run(inputs)["last_hidden_state"][0].mean(axis=0))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help="two or more")
    parser.add_argument("--target", default="host", help="host, base or v35")
    options = parser.parse_args()
    embedded = zip(options.sentences, embed(options.sentences, options.target), strict=True)
    for (first, a), (second, b) in itertools.combinations(embedded, 2):
        print(f"{a @ b:6.3f}  {first}  |  {second}")


if __name__ == "__main__":
    main()
