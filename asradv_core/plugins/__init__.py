"""The hooks through which packages add backends, rooms, channels and attacks."""

from asradv_core.plugins.hookspecs import Provider, hookimpl

__all__ = ["Provider", "hookimpl"]
