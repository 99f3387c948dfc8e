"""Small Qt pieces that every widget lays itself out with."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QColor, QIcon, QImage, QPixmap
from qtpy.QtWidgets import (
    QAbstractSlider,
    QAbstractSpinBox,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollBar,
    QSizePolicy,
    QSlider,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible
from superqt.utils import signals_blocked

_PROBLEM_STYLE = "color: #e8710a"
_NO_LIMIT = 16_777_215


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
            self.setStyleSheet(_PROBLEM_STYLE if problem else "")
            self.setVisible(bool(text))


class Choice(QComboBox):
    """A list that does not widen the dock. ``activated`` tells of the user's own choices."""

    def __init__(self, *items: str) -> None:
        super().__init__()
        self.addItems(items)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(6)

    def offer(self, titles: Mapping[Any, str], chosen: object) -> None:
        """List values under their titles, with ``chosen`` selected, and emit nothing."""
        listed = [(self.itemData(index), self.itemText(index)) for index in range(self.count())]
        with signals_blocked(self):
            if listed != list(titles.items()):
                self.clear()
                for value, title in titles.items():
                    self.addItem(title, value)
            self.setCurrentIndex(list(titles).index(chosen) if chosen in titles else -1)


def button(label: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    made = QPushButton(label)
    made.setToolTip(tip)
    made.clicked.connect(lambda: action())
    return made


def main_button(label: str, action: Callable[[], object]) -> QPushButton:
    made = button(label, action)
    made.setStyleSheet("font-weight: bold; padding: 8px")
    return made


def button_text(text: str, most: int = 34) -> str:
    """Fit a user's text on a button, where a single ampersand would mark a shortcut."""
    return (text if len(text) <= most else f"{text[: most - 1]}…").replace("&", "&&")


def slider(least: int, most: int, value: int) -> QSlider:
    made = QSlider(Qt.Orientation.Horizontal)
    made.setRange(least, most)
    made.setValue(value)
    return made


def heading(label: str) -> QLabel:
    made = QLabel(label)
    made.setStyleSheet("font-weight: bold; margin-top: 8px")
    return made


def row(*parts: QWidget | str, wide: Collection[QWidget] = ()) -> QWidget:
    """Put parts side by side. Text is a label.

    The spare room goes to the ``wide`` ones, or else to all if they are alike, or to the first.
    """
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    controls = [part for part in parts if not isinstance(part, str)]
    are_alike = all(type(part) is type(controls[0]) for part in controls)
    wide = wide or (controls if are_alike else controls[:1])
    for part in parts:
        if isinstance(part, str):
            layout.addWidget(QLabel(part))
        else:
            layout.addWidget(part, int(part in wide))
    return holder


def column(*parts: QWidget) -> QVBoxLayout:
    layout = QVBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        layout.addWidget(part)
    return layout


def group(*parts: QWidget) -> QWidget:
    """Put parts one above another, so that they can be shown or hidden together."""
    holder = QWidget()
    holder.setLayout(column(*parts))
    return holder


class Folded(QCollapsible):
    """A section that starts folded.

    Its contents are hidden rather than limited in height, which would squash wrapped text.
    """

    def __init__(self, title: str, *parts: QWidget) -> None:
        super().__init__(title, expandedIcon="▾", collapsedIcon="▸")
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        own, inner = self.layout(), self.content().layout()
        assert own is not None
        assert inner is not None
        for layout in (own, inner):
            layout.setContentsMargins(0, 0, 0, 0)
        for part in parts:
            inner.addWidget(part)
        self.toggleButton().setStyleSheet("text-align: left")
        self.collapse()

    def expand(self, animate: bool = False) -> None:
        self.content().show()
        super().expand(animate=False)
        self.content().setMaximumHeight(_NO_LIMIT)

    def collapse(self, animate: bool = False) -> None:
        self.content().hide()
        super().collapse(animate=False)


class _WheelGuard(QObject):
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Wheel:
            return False
        event.ignore()  # so that it goes on to the panel
        return True


def only_scroll(panel: QWidget) -> None:
    """Keep the mouse wheel from changing a control that passes under the pointer."""
    guard = _WheelGuard(panel)
    for kind in (QAbstractSlider, QAbstractSpinBox, QComboBox):
        for control in panel.findChildren(kind):
            if not isinstance(control, QScrollBar):
                control.installEventFilter(guard)
                control.setFocusPolicy(Qt.FocusPolicy.StrongFocus)


def as_pixmap(rgb: NDArray[np.uint8]) -> QPixmap:
    height, width = rgb.shape[:2]
    image = QImage(rgb.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888)
    return QPixmap(image.copy())


def swatch(colour: str) -> QIcon:
    square = QPixmap(14, 14)
    square.fill(QColor(colour))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)
    return icon
