"""What the benchmark trains. Both sides are given the same Case."""

from dataclasses import dataclass, replace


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

    @property
    def multiplied_weights(self) -> int:
        return 12 * self.layers * self.width**2 + self.vocab * self.width

    @property
    def gflop(self) -> float:
        """A step's matmuls, of which attention's count only for the unmasked half."""
        attention = self.layers * self.width * (self.seq_len + 1)
        return 6e-9 * (self.multiplied_weights + attention) * self.batch * self.seq_len


GPT2 = Case(12, 12, 768, context=1024, vocab=50257, batch=4, seq_len=64, steps=5)
CASES = {
    "tiny": Case(4, 4, 128, context=64, vocab=256, batch=12, seq_len=64, steps=90),
    "gpt2": GPT2,
    "gpt2-long": replace(GPT2, batch=1, seq_len=1024, steps=3),
}

# These sizes are those of `--model smollm2-135m`, which brings the rest.
SMOLLM2 = Case(30, 9, 576, context=8192, vocab=49152, batch=1, seq_len=512, steps=3)
SMOLLM2_KEY_HEADS, SMOLLM2_MLP_WIDTH = 3, 1536
SMOLLM2_INSTRUCT = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
