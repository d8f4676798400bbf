"""Writing TensorBoard's event files, without TensorFlow or torch."""

import io
import secrets
import textwrap
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LAYOUT = {
    "Value error against ground truth": ["value_error/.*"],
    "Start value": ["start_value/(estimate|truth|low|high)"],
    "Episode return": ["episode_return/(estimate|truth|low|high)"],
    "Effective steps": ["data/effective_sample_size"],
    "Importance ratios": ["data/.*_ratio"],
}
"""The charts of the Custom Scalars tab, in order, with the tags that each overlays."""


def event_files(folder: Path) -> list[Path]:
    """Those of the run in this folder, and of the runs directly inside it."""
    return [*folder.glob("*.tfevents.*"), *folder.glob("*/*.tfevents.*")]


class Dashboard:
    """One TensorBoard run. Events reach the disk at `flush`, or at the end of a `with` block.

    TensorBoard's own writer is not used: its thread turns a full disk into a traceback.
    """

    def __init__(self, folder: Path) -> None:
        from tensorboard.compat.proto import event_pb2, summary_pb2
        from tensorboard.plugins.custom_scalar import layout_pb2

        self._event, self._summary = event_pb2.Event, summary_pb2.Summary
        self._path = folder / f"events.out.tfevents.{time.time():.0f}.{secrets.token_hex(4)}"
        self._pending = [self._event(wall_time=time.time(), file_version="brain.Event:2")]
        charts = [{"title": title, "multiline": {"tag": tags}} for title, tags in LAYOUT.items()]
        layout = layout_pb2.Layout(category=[{"title": "Main curves", "chart": charts}])
        self._bytes("custom_scalars__config__", 0, "custom_scalars", layout.SerializeToString())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def flush(self) -> None:
        """Let a running TensorBoard see what was written."""
        from tensorboard.summary.writer.record_writer import RecordWriter

        if self._pending:
            events, self._pending = self._pending, []
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                for event in events:
                    RecordWriter(file).write(event.SerializeToString())

    def scalar(self, tag: str, step: int, value: float) -> None:
        """One point of a curve."""
        self._add(step, tag=tag, simple_value=float(value))

    def text(self, tag: str, step: int, text: str) -> None:
        """Text, as a code block, so that nothing in it is read as Markdown."""
        self._bytes(tag, step, "text", textwrap.indent(text, "    ").encode(errors="replace"))

    def figure(self, tag: str, step: int, figure: "Figure") -> None:
        """A picture."""
        figure.savefig(png := io.BytesIO(), format="png")
        width, height = figure.canvas.get_width_height()
        image = {"width": width, "height": height, "encoded_image_string": png.getvalue()}
        self._add(step, tag=tag, image=image)

    def hyperparameters(self, settings: Mapping[str, Any]) -> None:
        """The run's row in the HParams tab."""
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb

        plain = (bool, int, float, str)
        values = {k: v if isinstance(v, plain) else str(v) for k, v in settings.items()}
        summary = hparams_pb(values, trial_id="")  # Or runs with equal settings would be averaged.
        self._pending.append(self._event(wall_time=time.time(), summary=summary))

    def _bytes(self, tag: str, step: int, plugin: str, content: bytes) -> None:
        tensor = {"dtype": "DT_STRING", "string_val": [content]}
        self._add(step, tag=tag, tensor=tensor, metadata={"plugin_data": {"plugin_name": plugin}})

    def _add(self, step: int, **value: Any) -> None:
        summary = self._summary(value=[value])
        self._pending.append(self._event(wall_time=time.time(), step=step, summary=summary))
