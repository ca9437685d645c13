"""Where a researcher's own Flax module takes the place of a built-in network."""

from typing import TYPE_CHECKING

import flax.linen as nn

if TYPE_CHECKING:
    from maintlog.core.modules import OwnModule


def choose_module(own: "OwnModule | None", built_in: nn.Module) -> nn.Module:
    """The researcher's module, Linen or NNX, as one of Linen; or else the built-in network."""
    if own is None:
        return built_in
    from maintlog.core.modules import as_linen  # NNX is slow to import.

    return as_linen(own)
