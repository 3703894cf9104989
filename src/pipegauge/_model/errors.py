"""Every failure that a user can mend. The message says where it is and what to do."""

from importlib import import_module
from types import ModuleType


class PipegaugeError(Exception):
    """The root of all errors that Pipegauge raises on purpose."""


class InputError(PipegaugeError):
    """A file, frame or argument cannot be read as it stands."""


class ConfigError(PipegaugeError):
    """The configuration, or the installation, needs a change."""


class StoreError(PipegaugeError):
    """The store cannot be opened, read or written."""


class SourceError(PipegaugeError):
    """An outside system could not be read."""


class DeliveryError(PipegaugeError):
    """A destination did not take what was sent."""


def missing_extra(what: str, extra: str) -> ConfigError:
    return ConfigError(f'{what} is not installed. Run: pip install "pipegauge[{extra}]"')


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(module, extra) from error
