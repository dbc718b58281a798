"""What the benchmark trains. Both sides are given the same Case."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """Each field is a flag of `train`."""

    layers: int
    heads: int
    width: int
    context: int
    vocab: int
    batch: int
    seq_len: int
    steps: int  # in one round
    lr: float = 1e-4


CASES = {
    "tiny": Case(4, 4, 128, context=64, vocab=256, batch=12, seq_len=64, steps=90),
    "gpt2": Case(12, 12, 768, context=1024, vocab=50257, batch=4, seq_len=64, steps=9),
}
