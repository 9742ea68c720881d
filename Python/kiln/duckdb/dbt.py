"""A plugin of dbt-duckdb that loads Kiln. Name it under `plugins` in a profile."""

from typing import Any

from dbt.adapters.duckdb.plugins import BasePlugin

from . import load


class Plugin(BasePlugin):  # type: ignore[misc]
    """Its `config` holds the options of `kiln.duckdb.load`."""

    def initialize(self, plugin_config: dict[str, Any]) -> None:
        self._options = plugin_config

    def configure_connection(self, conn: Any) -> None:
        load(conn, **self._options)
