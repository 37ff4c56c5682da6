"""Large matrix products through oneDNN. torch's default library does them at half that speed on AMD processors."""

from typing import cast

import torch
from torch import Tensor, fx

_LARGE = 8_000_000  # Multiplications


# An operator of our own, because torch's compiler expects oneDNN's to have constant weights.
@torch.library.custom_op("xilrl::product", mutates_args=())
def _product(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], "")
    return result


@_product.register_fake
def _shape_of_product(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    return left.new_empty(len(left), right.shape[1])


def speed_up_if_large_product(node: fx.Node) -> None:
    if (
        node.target in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default)
        and torch.backends.mkldnn.is_available()
    ):
        *bias, left, right = cast(tuple[fx.Node, ...], node.args)
        if node.meta["val"].numel() * left.meta["val"].shape[1] >= _LARGE:
            node.target, node.args = torch.ops.xilrl.product.default, (left, right, bias[0] if bias else None)
