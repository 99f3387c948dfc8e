"""Ask for a file, a name or a decision. Each file dialog starts where it was last left."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from qtpy.QtCore import QSettings, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QFileDialog, QInputDialog, QMessageBox, QWidget

_LATEST = "latest"


def _memory() -> QSettings:
    return QSettings(
        QSettings.Format.IniFormat, QSettings.Scope.UserScope, "napari-histonuclei", "folders"
    )


def _start(title: str) -> Path:
    """Give the folder that this dialog was left in, or failing that any other's."""
    folders = (
        Path(str(_memory().value(key))) for key in (title, _LATEST) if _memory().contains(key)
    )
    return next((folder for folder in folders if folder.is_dir()), Path.cwd())


def _remembered(title: str, name: str) -> Path | None:
    if not name:
        return None
    for key in (title, _LATEST):
        _memory().setValue(key, str(Path(name).parent))
    return Path(name)


def file_kinds(description: str, endings: Sequence[str]) -> str:
    """Make a dialog's filter. Some systems tell capitals from small letters."""
    return f"{description} ({' '.join(f'*{one} *{one.upper()}' for one in endings)})"


def ask_open(parent: QWidget, title: str, kinds: str) -> Path | None:
    name, _ = QFileDialog.getOpenFileName(
        parent, title, str(_start(title)), f"{kinds};;All files (*)"
    )
    return _remembered(title, name)


def ask_open_several(parent: QWidget, title: str, kinds: str) -> list[Path]:
    names, _ = QFileDialog.getOpenFileNames(
        parent, title, str(_start(title)), f"{kinds};;All files (*)"
    )
    _remembered(title, names[0] if names else "")
    return [Path(name) for name in names]


def ask_folder(parent: QWidget, title: str) -> Path | None:
    return _remembered(title, QFileDialog.getExistingDirectory(parent, title, str(_start(title))))


def ask_save(parent: QWidget, title: str, stem: str, kinds: Mapping[str, str]) -> Path | None:
    """Ask where to save. ``kinds`` describes each ending, and a name typed without one gets it."""
    filters = {f"{words} (*{ending})": ending for ending, words in kinds.items()}
    name, chosen = QFileDialog.getSaveFileName(
        parent, title, str(_start(title) / stem), ";;".join(filters)
    )
    if name and not name.lower().endswith(tuple(kinds)):
        name += filters.get(chosen, next(iter(kinds)))
        # The dialog asked about replacing another name than this one.
        if Path(name).exists() and not ask_yes(parent, title, "That file exists. Replace it?"):
            return None
    return _remembered(title, name)


def ask_yes(parent: QWidget, title: str, question: str) -> bool:
    buttons = QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Question, title, question, buttons.Yes | buttons.No, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(buttons.No)
    return bool(box.exec() == buttons.Yes)


def ask_text(parent: QWidget, title: str, label: str, text: str = "") -> str | None:
    answer, accepted = QInputDialog.getText(parent, title, label, text=text)
    return answer.strip() if accepted and answer.strip() else None


def ask_choice(parent: QWidget, title: str, label: str, items: Sequence[str]) -> str | None:
    answer, accepted = QInputDialog.getItem(parent, title, label, list(items), 0, False)
    return answer if accepted else None


def ask_colour(parent: QWidget, colour: str) -> str | None:
    chosen = QColorDialog.getColor(QColor(colour), parent, "Choose a colour")
    return chosen.name() if chosen.isValid() else None
