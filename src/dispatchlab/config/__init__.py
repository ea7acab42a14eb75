"""Curricula (what to learn) and profiles (what to learn on), checked before any model loads."""

from dispatchlab.config.loading import (
    change_curriculum,
    change_profile,
    load_curriculum,
    load_profile,
    shipped,
)
from dispatchlab.config.records import (
    Curriculum,
    Phase,
    Precision,
    Profile,
    Source,
    WarmStart,
    by_held_out_label,
    by_label,
)

__all__ = [
    "Curriculum",
    "Phase",
    "Precision",
    "Profile",
    "Source",
    "WarmStart",
    "by_held_out_label",
    "by_label",
    "change_curriculum",
    "change_profile",
    "load_curriculum",
    "load_profile",
    "shipped",
]
