"""A slide's document: the one owner of its state, which saves and announces every change."""

from .base import EVERYTHING, Change
from .slide_document import SlideDocument

__all__ = ["EVERYTHING", "Change", "SlideDocument"]
