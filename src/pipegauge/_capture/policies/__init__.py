"""Polling policies: when to check what. They are pure, and a module is imported only when it is used."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipegauge._capture.policies.base import Policy
    from pipegauge._capture.policies.settings import PollingSettings

POLICIES = {
    "learned": "pipegauge._capture.policies.learned:Learned",
    "doubling": "pipegauge._capture.policies.doubling:Doubling",
    "fixed": "pipegauge._capture.policies.fixed:Fixed",
}


def make_policy(settings: "PollingSettings", now: float, timezone: str = "UTC") -> "Policy[Any]":
    """The configured policy, with no resources yet. Cron hints are read in `timezone`."""
    policy: Policy[Any] = resolve_name(POLICIES[settings.policy])(settings, now, timezone)
    return policy
