"""transformers' generate on a checkpoint: for each count on stdin, it prints its tokens a second.

The time runs from the first new token to the last, as ours does.
"""

import sys
import time

import torch
from torch import Tensor
from transformers import GPT2LMHeadModel, logging


class Stopwatch:
    """A streamer, which generate hands the prompt and then each token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _tokens: Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        self.tokens_a_second = (len(self.times) - 2) / (self.times[-1] - self.times[1])


def main() -> None:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.set_flush_denormal(True)
    model = GPT2LMHeadModel.from_pretrained(sys.argv[1])
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()  # out of the mapped file, into huge pages
    # The defaults of `train sample`; the end of a text ends neither.
    settings = {"do_sample": True, "temperature": 0.8, "top_k": 0, "eos_token_id": None}
    prompt = torch.zeros(1, 1, dtype=torch.long)
    for count in map(int, sys.stdin):
        watch = Stopwatch()
        with torch.inference_mode():
            model.generate(prompt, max_new_tokens=count, use_cache=True, streamer=watch, **settings)
        print(watch.tokens_a_second, flush=True)


if __name__ == "__main__":
    main()
