"""The `riciannet` command. Each command imports its library code only when it runs, which keeps `--help` instant."""

from collections.abc import Sequence

from riciannet import __version__
from riciannet.cli import bids, demo, denoise, estimate, evaluate, pack, simulate, train
from riciannet.cli.common import Parser, run_command

COMMANDS = (denoise, bids, estimate, simulate, evaluate, train, pack, demo)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(prog="riciannet", description="Remove noise from magnitude MRI.")
    parser.add_argument("--version", action="version", version=f"riciannet {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        description = module.__doc__ or ""
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=description.splitlines()[0], description=description)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    return run_command(options.run, options)
