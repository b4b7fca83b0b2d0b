"""Fuzz target: a hierarchy file either raises ConjoinError on load, or gives a working hierarchy.

Run it with `python -m tests.fuzz.fuzz_concepts -max_total_time=300`.
"""

import random
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["conjoin"]):
    from tests.support.hierarchy_files import build_sample_files, check_file, mutate_file

    SAMPLES = build_sample_files()


def mutate_input(content, max_size, seed):
    generator = random.Random(seed)
    if generator.random() < 0.1:
        return atheris.Mutate(content, max_size)
    with suppress(Exception):  # Byte-level mutations may have left no JSON structure to mutate.
        return mutate_file(content, generator)[:max_size]
    return generator.choice(SAMPLES)


def main():
    with tempfile.TemporaryDirectory() as corpus_directory:
        for index, sample in enumerate(SAMPLES):
            Path(corpus_directory, str(index)).write_bytes(sample)
        arguments = [*sys.argv, "-max_len=5000", "-timeout=60", corpus_directory]
        atheris.Setup(arguments, check_file, custom_mutator=mutate_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
