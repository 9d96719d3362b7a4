"""Words a second from raw text to a finished corpus, beside spaCy's small tagger and parser.

    micromamba create -y -p ENV -c conda-forge python=3.11 spacy-model-en_core_web_sm click
    python benchmarks/parser.py --spacy-python ENV/bin/python

Both get the bodies of every tenth ReCOVery article on one core, with their models loaded beforehand.
A word is what stands between spaces. Then whole `preprocess recovery` processes compare workers.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from data_pipeline.documents import Documents
from data_pipeline.jobs.preprocess import preprocess
from data_pipeline.readers import read_dataset

SPACY = """
import json, sys, time, spacy
texts = json.load(sys.stdin)
pipeline = spacy.load("en_core_web_sm", exclude=["ner", "lemmatizer", "attribute_ruler"])
started = time.perf_counter()
for _ in pipeline.pipe(texts, batch_size=8):
    pass
print(time.perf_counter() - started)
"""


def timed(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def against_spacy(rows, spacy_python, folder):
    words = sum(len(text.split()) for text in rows["text"])
    ours = timed(preprocess, Documents("benchmark", rows), folder, workers=1)
    one_core = {**os.environ, "OMP_NUM_THREADS": "1"}
    texts = rows["text"].to_json(orient="values")
    theirs = float(subprocess.check_output([spacy_python, "-c", SPACY], input=texts, text=True, env=one_core))
    return {"herogeo": round(words / ours), "spacy": round(words / theirs), "ratio": round(theirs / ours, 2)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--spacy-python", required=True)
    parser.add_argument("--workers", type=int, nargs="*", default=[1, 2])
    options = parser.parse_args()
    news = read_dataset("recovery").rows
    titled = zip(news["text"], news["title"], strict=True)
    bodies = news.assign(text=[text.removeprefix(f"{title}\n\n") for text, title in titled])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "corpus")
        # This loads the weights, kernels and libraries, as spaCy's are loaded before its clock starts.
        preprocess(Documents("other articles", bodies[1::500].reset_index(drop=True)), folder, workers=1)
        result = {
            "articles": against_spacy(
                bodies[::10][:200].reset_index(drop=True), options.spacy_python, folder
            ),
            "headlines": against_spacy(news.assign(text=news["title"]), options.spacy_python, folder),
        }
        command = [sys.executable, "-m", "herogeo", "preprocess", "recovery", "--out", folder, "--workers"]
        for count in options.workers:
            seconds = timed(subprocess.run, [*command, str(count)], check=True, capture_output=True)
            result[f"seconds with {count} workers"] = round(seconds, 1)
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
