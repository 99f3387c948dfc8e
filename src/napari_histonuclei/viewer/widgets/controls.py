"""Small Qt pieces that every widget lays itself out with."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QImage, QPixmap, QWheelEvent
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QMessageBox,
    QPushButton,
    QSizePolicy,
    QSlider,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from ...inference.engine import default_workers


class Text(QLabel):
    """Wrapped text that is never read as markup, and takes no room while it is empty."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.setText(text)
        if not text:
            self.hide()

    def say(self, text: str, *, problem: bool = False) -> None:
        if text != self.text():
            self.setText(text)
            self.setStyleSheet("color: #e8710a" if problem else "")
            self.setVisible(bool(text))


class Choice(QComboBox):
    """A list that does not widen the dock, or change when the dock is scrolled over it."""

    def __init__(self, *items: str) -> None:
        super().__init__()
        self.addItems(items)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(8)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class MapChoice(Choice):
    """Which map to show: the classes, or the probability of one of them."""

    def offer(self, classes: Sequence[str]) -> None:
        items = ["The likeliest class", *(f"Probability of {name}" for name in classes)]
        if items != [self.itemText(index) for index in range(self.count())]:
            self.blockSignals(True)
            self.clear()
            self.addItems(items)
            self.blockSignals(False)

    @property
    def label(self) -> int | None:
        return self.currentIndex() - 1 if self.currentIndex() > 0 else None


def button(label: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    made = QPushButton(label)
    made.setToolTip(tip)
    made.clicked.connect(lambda: action())
    return made


def main_button(label: str, action: Callable[[], object]) -> QPushButton:
    made = button(label, action)
    made.setStyleSheet("font-weight: bold; padding: 8px")
    return made


def slider(least: int, most: int, value: int) -> QSlider:
    made = QSlider(Qt.Orientation.Horizontal)
    made.setRange(least, most)
    made.setValue(value)
    return made


def heading(label: str) -> QLabel:
    made = QLabel(label)
    made.setStyleSheet("font-weight: bold; margin-top: 8px")
    return made


def row(*parts: QWidget | str) -> QWidget:
    """Side by side. Text is a label, and the first control takes the spare room."""
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    first = next(part for part in parts if not isinstance(part, str))
    alike = all(type(part) is type(first) for part in parts if not isinstance(part, str))
    for part in parts:
        if isinstance(part, str):
            layout.addWidget(QLabel(part))
        else:
            layout.addWidget(part, int(alike or part is first))
    return holder


def column(*parts: QWidget) -> QVBoxLayout:
    layout = QVBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        layout.addWidget(part)
    return layout


class Folded(QWidget):
    """A section that starts folded. superqt's can squash its contents inside a scrolling panel."""

    def __init__(self, title: str, *parts: QWidget) -> None:
        super().__init__()
        self._title = title
        self.header = QPushButton()
        self.header.setCheckable(True)
        self.header.setStyleSheet("text-align: left")
        self.header.toggled.connect(self._on_toggled)
        self._content = QWidget()
        self._content.setLayout(column(*parts))
        self.setLayout(column(self.header, self._content))
        self._on_toggled(False)

    def _on_toggled(self, unfolded: bool) -> None:
        self.header.setText(f"{'▾' if unfolded else '▸'} {self._title}")
        self._content.setVisible(unfolded)


class Machine(QWidget):
    """How much of the computer to use."""

    def __init__(self) -> None:
        super().__init__()
        self.workers = QSpinBox(minimum=1, maximum=64, value=default_workers())
        self.device = Choice("auto", "cpu", "cuda", "mps")
        self.device.setToolTip("auto uses a graphics card if there is one.")
        self.setLayout(column(row("Threads", self.workers), row("Device", self.device)))


def as_pixmap(rgb: NDArray[np.uint8]) -> QPixmap:
    height, width = rgb.shape[:2]
    return QPixmap(
        QImage(rgb.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()
    )


def swatch(colour: str) -> QIcon:
    square = QPixmap(14, 14)
    square.fill(QColor(colour))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)
    return icon


class Figure(QLabel):
    """A picture as wide as the dock, which takes no room while there is none."""

    def show_image(self, rgb: NDArray[np.uint8] | None) -> None:
        if rgb is not None:
            self.setPixmap(
                as_pixmap(rgb).scaledToWidth(310, Qt.TransformationMode.SmoothTransformation)
            )
        self.setVisible(rgb is not None)


def ask_open(parent: QWidget, title: str, kinds: str) -> Path | None:
    name = QFileDialog.getOpenFileName(parent, title, "", f"{kinds};;All files (*)")[0]
    return Path(name) if name else None


def ask_folder(parent: QWidget, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title)
    return Path(name) if name else None


def ask_save(parent: QWidget, title: str, stem: str, kinds: Mapping[str, str]) -> Path | None:
    """``kinds`` maps each ending to its description. A name typed without one gets it."""
    filters = {f"{words} (*{ending})": ending for ending, words in kinds.items()}
    name, chosen = QFileDialog.getSaveFileName(parent, title, stem, ";;".join(filters))
    if not name or name.lower().endswith(tuple(kinds)):
        return Path(name) if name else None
    path = Path(name + filters.get(chosen, next(iter(kinds))))
    # The dialog asked about replacing another name than this one.
    if (
        path.exists()
        and QMessageBox.question(parent, title, "That file exists. Replace it?")
        != QMessageBox.StandardButton.Yes
    ):
        return None
    return path
