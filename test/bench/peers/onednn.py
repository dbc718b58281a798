"""A linear layer for the peer whose three products run in oneDNN.

PyTorch gives fp32 products to MKL, which on AMD's processors is several times slower than the
oneDNN that it also carries. No setting changes that, so the benchmark does it by hand.
"""

from typing import Any

import torch
from torch import Tensor


def product(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
    """a b^T + bias. oneDNN reads a transposed b in place, but copies a transposed a."""
    return torch.ops.mkldnn._linear_pointwise(a, b, bias, "none", [], "")


def shape_of_product(a: Tensor, b: Tensor, _bias: Tensor | None) -> Tensor:
    return a.new_empty(a.shape[0], b.shape[0])


# As an operation of our own, torch.compile calls it as it is, and copies no operand for it.
torch.library.define("bench::product", "(Tensor a, Tensor b, Tensor? bias) -> Tensor")
torch.library.impl("bench::product", "cpu", product)
torch.library.register_fake("bench::product", shape_of_product)


class Products(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return torch.ops.bench.product(x, weight, bias)

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, weight = context.saved_tensors
        dx = torch.ops.bench.product(dy, weight.T, None)
        dweight = torch.ops.bench.product(dy.T, x.T, None)
        return dx, dweight, dy.sum(0) if context.needs_input_grad[2] else None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return Products.apply(x.flatten(0, 1), weight, bias).unflatten(0, x.shape[:2])
