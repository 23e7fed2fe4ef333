"""FSDP2, applied from outside the model, and moving between its shards and whole tensors."""

from typing import Any

from torch import Tensor

from vintagelm.model.decoder import Decoder


def shard(decoder: Decoder, mesh: Any) -> None:
    """The root keeps the embedding, so a tied head stays one parameter in one group."""
    from torch.distributed.fsdp import fully_shard

    for block in decoder.blocks:
        fully_shard(block, mesh=mesh)
    fully_shard(decoder, mesh=mesh)


def whole(tensor: Tensor) -> Tensor:
    """All ranks must call this together."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def shard_like(tensor: Tensor, model: Any) -> Tensor:
    """This rank's part of a whole tensor, placed as `model` is."""
    tensor = tensor.to(model.device)
    if not hasattr(model, "full_tensor"):
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, model.device_mesh, model.placements, src_data_rank=None)
