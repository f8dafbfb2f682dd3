"""The scopes that are open in this process. A scope is a span that is the parent of all root spans for a while.

That of a test or of a notebook's cell is one. It is never current, so the spans below it are roots in every other way.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .._record.span import Span
    from .config import Config


class _Scope:
    """One open scope, with the configuration under which it began."""

    def __init__(self, span: Span, config: Config) -> None:
        self.span = span
        self._config = config

    def takes_roots_of(self, config: Config) -> bool:
        """False if those spans go somewhere else, where their parent would be missing."""
        own = self._config
        same_place = config.settings.folder == own.settings.folder and config.destinations == own.destinations
        return same_place and not config.is_capturing


class OpenScopes:
    """The open scopes, of which the latest takes the root spans."""

    def __init__(self) -> None:
        self._scopes: list[_Scope] = []

    def enter(self, span: Span, config: Config) -> None:
        self._scopes.append(_Scope(span, config))

    def leave(self, span: Span) -> None:
        self._scopes = [scope for scope in self._scopes if scope.span is not span]

    def parent_under(self, config: Config | None) -> Span | None:
        """The parent for a root span or a child process that starts now, if a scope is open."""
        # A slice is safe even if another thread leaves the scope at this moment.
        for scope in self._scopes[-1:]:
            if config is not None and scope.takes_roots_of(config):
                return scope.span
        return None
