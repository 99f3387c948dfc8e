"""Forms of settings, on magicgui."""

from __future__ import annotations

from magicgui.widgets import ComboBox, Container, FloatSpinBox, SpinBox, Widget
from qtpy.QtWidgets import QSizePolicy, QWidget

from ...inference.engine import default_workers
from .basic import column


class Form(QWidget):
    """Labelled fields, one to a line, that never widen the dock."""

    def __init__(self, *fields: Widget) -> None:
        super().__init__()
        self._container = Container(widgets=fields)
        self._container.margins = (0, 0, 0, 0)
        for field in fields:
            field.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setLayout(column(self._container.native))


def microns(
    label: str,
    value: float,
    least: float,
    most: float,
    *,
    step: float = 0.1,
    unset: str = "",
    tip: str = "",
) -> FloatSpinBox:
    """Make a field for a length. ``unset`` is shown in place of its least value."""
    field = FloatSpinBox(label=label, min=least, max=most, step=step, tooltip=tip or None)
    field.native.setDecimals(len(f"{step:g}".partition(".")[2]))
    field.native.setSuffix(" µm")
    field.native.setSpecialValueText(unset)
    field.value = value
    return field


class Machine(Form):
    """How much of the computer to use."""

    def __init__(self) -> None:
        self.workers = SpinBox(label="Threads", min=1, max=64, value=default_workers())
        devices = [
            ("Automatic", "auto"),
            ("The processor", "cpu"),
            ("An NVIDIA graphics card", "cuda"),
            ("Apple's graphics (untested)", "mps"),
        ]
        self.device = ComboBox(label="Run on", choices=devices)
        super().__init__(self.workers, self.device)
