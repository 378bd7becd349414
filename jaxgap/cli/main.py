"""The `jaxgap` command."""

import logging
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags

import jaxgap
from jaxgap.cli.commands import COMMANDS, FLAGS, REPEATED, SWITCHES, Command, Options
from jaxgap.core import registry
from jaxgap.core.errors import JaxgapError, unknown

_HELP = {"-h", "--help", "help"}
_NOT_SETTINGS = ("out", "config", "assets", "progress", "dry_run", "workers", "cluster", "index")


def _overview() -> str:
    lines = [f"  {name:10}{command.summary}" for name, command in COMMANDS.items()]
    heading = [
        "Measure, explain and bound the generalization gap of visual RL agents.",
        "",
        "Usage: jaxgap COMMAND [FLAGS]",
        "",
    ]
    return "\n".join(
        [
            *heading,
            *lines,
            "",
            "Start with: jaxgap study. For a command's flags: jaxgap COMMAND --help.",
        ]
    )


def _usage(name: str, command: Command) -> str:
    needed = [command.positional, *(f"--{flag}=..." for flag in command.required)]
    lines = [f"  --{flag:21}{command.describe(flag)}" for flag in command.flags]
    return "\n".join(
        [
            f"Usage: jaxgap {name} {' '.join([*filter(None, needed), '[FLAGS]'])}",
            "",
            command.summary,
            "",
            *lines,
        ]
    )


def _underscored(word: str) -> str:
    """`--dry-run` is `--dry_run`."""
    flag, equals, value = word.partition("=")
    return f"--{flag[2:].replace('-', '_')}{equals}{value}" if word.startswith("--") else word


def _run(name: str, words: Sequence[str]) -> None:
    command, parser = COMMANDS[name], flags.FlagValues()
    for flag in command.flags:
        define: Any = flags.DEFINE_multi_string if flag in REPEATED else flags.DEFINE_string
        define = flags.DEFINE_bool if flag in SWITCHES else define
        define(flag, None, FLAGS[flag], flag_values=parser)
    try:
        arguments = parser([name, *map(_underscored, words)])[1:]
    except flags.UnrecognizedFlagError as error:
        raise unknown(
            "flag", f"--{error.flagname}", [f"--{flag}" for flag in command.flags]
        ) from None
    except flags.Error as error:
        raise JaxgapError(f"{error}. See jaxgap {name} --help.") from None
    options: Options = {flag: parser[flag].value for flag in command.flags if parser[flag].present}
    if missing := [
        flag
        for flag in command.flags
        if options.get(flag, None if flag in command.required else "-") in (None, "")
    ]:
        raise JaxgapError(f"jaxgap {name} needs a value for --{missing[0]}: {FLAGS[missing[0]]}.")
    if arguments and not command.positional:
        raise JaxgapError(
            f"Unexpected argument {arguments[0]!r}. Write flags as --name=value, and lists without "
            "spaces."
        )
    overrides = {}
    for text in options.pop("set", ()):
        key, equals, value = text.partition("=")
        if not equals:
            raise JaxgapError(f"--set takes KEY=VALUE, as in --set=batch_size=64, not {text!r}.")
        if (key := key.strip().lower().replace("-", "_")) in _NOT_SETTINGS:
            raise JaxgapError(f"{key} is not a setting. See jaxgap {name} --help.")
        overrides[key] = value
    for plugin in options.pop("plugin", ()):
        registry.load_plugin(plugin)
    command.run(options, overrides, arguments)


def main(argv: Sequence[str] | None = None) -> None:
    name, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    log = logging.getLogger("jaxgap")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        if name in _HELP:
            print(_overview())
        elif name == "--version":
            print(jaxgap.__version__)
        elif name not in COMMANDS:
            raise unknown("command", name, COMMANDS)
        elif {"-h", "--help"} & set(words):
            print(_usage(name, COMMANDS[name]))
        else:
            _run(name, words)
    except JaxgapError as error:
        print(f"jaxgap: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(
            f"jaxgap: {error}. Nothing stored was lost; mend the cause and repeat the command.",
            file=sys.stderr,
        )
        sys.exit(1)
    except KeyboardInterrupt:
        print("jaxgap: interrupted. Repeat the command to resume.", file=sys.stderr)
        sys.exit(130)
