"""Every schema that was ever released, as the steps from one to the next.

A released step never changes. A step spells out its own tables, since `db.models` moves on.
"""

from collections.abc import Callable

from peewee import Database

from db.migrations import v1_first_schema, v2_labels

STEPS: tuple[Callable[[Database], None], ...] = (v1_first_schema.upgrade, v2_labels.upgrade)
