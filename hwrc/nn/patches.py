"""The division of images of any size into tokens."""

from hwrc.errors import LimitError
from hwrc.program import ImageInput, Patches, TensorType

MAX_TOKENS = 4096


def choose_token_patches(port: ImageInput, size: int | None = None) -> Patches:
    """Return non-overlapping patches of `size` pixels.

    The default is the ViR paper's 4, or the smallest size that gives at most 16 tokens per side.
    """
    size = size or max(4, -(-max(port.height, port.width) // 16))
    token_count = -(-port.height // size) * -(-port.width // size)
    LimitError.require(
        token_count <= MAX_TOKENS,
        f"patch={size} divides a {port.height} × {port.width} image into {token_count:,} tokens, "
        f"above the limit of {MAX_TOKENS:,}; use a larger patch or smaller images",
    )
    return build_covering_patches(port.type, size)


def build_covering_patches(grid: TensorType, stride: int, overlap: int = 0) -> Patches:
    """Return patches that cover `grid`, each extended by `overlap` positions on every side."""
    end_padding = max(-side % stride for side in grid.step_shape[:2])
    return Patches(stride + 2 * overlap, stride, (overlap, overlap + end_padding))
