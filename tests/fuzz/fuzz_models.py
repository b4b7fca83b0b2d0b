"""Fuzz `load`: every model file is rejected with a ConjoinError, or gives a working model.

    python -m tests.fuzz.fuzz_models KIND -max_total_time=300

KIND is conjoin, xgboost, ubjson, lightgbm or pmml. The kernel runs uncompiled, so an index out of range raises.
"""

import random
import sys
import tempfile
from pathlib import Path


def main():
    import atheris

    with atheris.instrument_imports(include=["conjoin"]):
        import conjoin.formats.importers.lightgbm.files
        import conjoin.formats.importers.pmml.models
        import conjoin.formats.importers.xgboost.files
        import conjoin.rules.model_file  # noqa: F401
    from tests.support.corrupted_models import corrupt_content, load_samples
    from tests.support.model_file_checks import check_model_file

    kind = sys.argv.pop(1)

    def mutate_content(content, max_size, seed):
        generator = random.Random(seed)
        if generator.random() < 0.2:
            return atheris.Mutate(content, max_size)
        try:
            return corrupt_content(kind, content, generator)[:max_size]
        except Exception:  # Earlier mutations broke the syntax.
            return generator.choice(load_samples(kind))

    with tempfile.TemporaryDirectory() as corpus:
        for number, sample in enumerate(load_samples(kind)):
            Path(corpus, str(number)).write_bytes(sample)
        atheris.Setup(
            [*sys.argv, "-max_len=50000", "-timeout=60", corpus], check_model_file, custom_mutator=mutate_content
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
