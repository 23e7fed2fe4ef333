"""The blocks' products in fp8, by torchao's default recipe: each tensor is scaled by its largest value."""

from torch import Tensor
from torchao.float8 import Float8LinearConfig
from torchao.float8.float8_linear import Float8Linear, matmul_with_hp_or_float8_args

# torchao swaps whole layers, and ours are joined first, so this takes the product from inside its layer.
_CONFIG = Float8LinearConfig()
_PRODUCTS = Float8Linear(16, 16, config=_CONFIG, device="meta").linear_mm_config


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = matmul_with_hp_or_float8_args.apply(x, weight.T, _PRODUCTS, _CONFIG)
    return product if bias is None else product + bias
