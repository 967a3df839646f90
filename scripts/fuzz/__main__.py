"""Coverage-guided fuzzing; needs atheris. Options are libFuzzer's.

python -m scripts.fuzz CORPUS -max_total_time=600 -timeout=10 -artifact_prefix=CORPUS/../

CORPUS is a folder outside the checkout. Put small models of your own there as further seeds.
"""

import random
import sys
from pathlib import Path

import atheris


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with atheris.instrument_imports(include=["tflite_partition"]):
        from scripts.fuzz import inputs, target

        corpus = Path(sys.argv[1])
        if not corpus.is_file():  # a file is one input to run again
            corpus.mkdir(parents=True, exist_ok=True)
            for number, seed in enumerate(inputs.seeds()):
                (corpus / f"seed-{number}").write_bytes(seed)

        def mutate(data: bytes, max_size: int, seed: int) -> bytes:
            # Insertions shift every offset, so most of libFuzzer's own changes never pass the loader.
            return inputs.mutate(data, random.Random(seed)) if seed % 4 else atheris.Mutate(data, max_size)

        atheris.Setup(sys.argv, target.exercise, custom_mutator=mutate)
        atheris.Fuzz()  # inside the block, so that lazy imports are instrumented too


if __name__ == "__main__":
    main()
