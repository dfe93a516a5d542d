"""From orca.toml to a frozen `Project`, or to every mistake in it, each with its line."""

from orca.compile.compiler import Compiled, compile_file, compile_text
from orca.compile.diagnostics import ConfigError, Diagnostic

__all__ = ["Compiled", "ConfigError", "Diagnostic", "compile_file", "compile_text"]
