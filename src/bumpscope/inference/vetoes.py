"""Moved to background/vetoes.py."""

from bumpscope.background.vetoes import in_veto, stretches

__all__ = ["in_veto", "stretches"]
