"""Fixes that need nothing but CMake options."""

from collections.abc import Mapping

from doctor.core.model import Finding


def is_worked_around(finding: Finding, chosen: Mapping[str, str] | None = None) -> bool:
    """Whether CMake options alone deal with it, without overruling one that was `chosen`."""
    fix = finding.fix
    changes = fix.defines if fix.defines and not fix.commands else fix.without
    overruled = any((chosen or {}).get(name, value) != value for name, value in changes.items())
    return bool(changes) and not overruled
