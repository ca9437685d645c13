"""A run's metrics as TensorBoard events. It needs the `tensorboard` extra."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from maintlog.core import mesh
from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.io.files import PathLike


@contextlib.contextmanager
def tensorboard(workdir: PathLike, on_progress: OnProgress | None = None) -> Iterator[OnProgress]:
    """Logs a run's metrics for TensorBoard, inside a `with` block.

    Args:
        workdir: The run directory. Events go to its folder `tensorboard`.
        on_progress: Your own, which is called too.

    Yields:
        The `on_progress` to pass to `train`.
    """
    try:
        from tensorboardX import SummaryWriter
    except ImportError as error:
        raise InputError(
            "TensorBoard logging needs an extra. In maintlog's clone: pip install '.[tensorboard]'"
        ) from error
    writer = None

    def log(progress: float, metrics: dict[str, float]) -> None:
        nonlocal writer
        step = int(metrics["samples"])
        if mesh.is_leader():
            # Only now is the directory this run's. Events past a resumed checkpoint are hidden.
            folder = str(Path(workdir, "tensorboard"))
            writer = writer or SummaryWriter(folder, purge_step=step, flush_secs=10)
            for name in metrics.keys() - {"samples"}:
                writer.add_scalar(name, metrics[name], step)
        if on_progress:
            on_progress(progress, metrics)

    try:
        yield log
    finally:
        if writer:
            writer.close()
