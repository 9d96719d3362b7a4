"""Words a second from raw text to embeddings, beside the first four layers of distilroberta, on one thread.

    python benchmarks/hub.py [PASSAGES]

A passage is an article's first 160 words, which the transformer reads nearly whole. Each contender first
gets other passages, untimed. The transformer runs in bfloat16 where the processor has it, in batches of 16
sorted by length, and on a quarter of the passages.
"""

import json
import sys
import time

import torch
from transformers import AutoModel, AutoTokenizer

import herogeo
from data_pipeline.readers import read_dataset
from data_pipeline.simd.floats import HAS_BFLOAT16

NAME, LAYERS = "distilbert/distilroberta-base", 4


def transformer():
    tokenizer, encoder = AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(NAME).eval()
    encoder.encoder.layer = encoder.encoder.layer[:LAYERS]
    encoder.to(torch.bfloat16 if HAS_BFLOAT16 else torch.float32)

    @torch.no_grad()
    def embed(texts):
        texts, means = sorted(texts, key=len), []
        for start in range(0, len(texts), 16):
            batch = texts[start : start + 16]
            tokens = tokenizer(batch, padding=True, truncation=True, max_length=256, return_tensors="pt")
            mask = tokens["attention_mask"][..., None]
            means.append((encoder(**tokens).last_hidden_state.float() * mask).sum(1) / mask.sum(1))
        return torch.cat(means)

    return embed


def words_a_second(embed, earlier, passages):
    embed(earlier)
    started = time.process_time()
    embed(passages)
    return sum(len(text.split()) for text in passages) / (time.process_time() - started)


def main(count=400):
    torch.set_num_threads(1)
    texts = read_dataset("recovery").rows["text"].drop_duplicates()
    passages = [" ".join(text.split()[:160]) for text in texts[: 2 * count]]
    earlier, timed = passages[:count], passages[count:]
    ours = words_a_second(herogeo.load().embed, earlier, timed)
    theirs = words_a_second(transformer(), earlier[: count // 8], timed[::4])
    print(
        json.dumps({"ratio": round(ours / theirs, 1), "herogeo": round(ours), "transformer": round(theirs)})
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
