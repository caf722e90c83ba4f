"""The commands, and the choice among them."""

import gc
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter, UnknownOptionError

import scalegauge
from scalegauge.cli.flags import Outputs, pairs_of, parameter_of, unwrapped_help
from scalegauge.errors import InputError
from scalegauge.words import did_you_mean, nearest

if TYPE_CHECKING:
    from scalegauge.results import Result

ExampleName = Literal["schools", "subscales", "questionnaire", "raters", "job-centres", "diary"]


def example(name: ExampleName, /, *, folder: str = ".", outputs: Outputs = Outputs()) -> None:  # noqa: B008
    """Write a simulated data set, show the command that analyses it, and run that command.

    Args:
        name: The study to simulate.
        folder: Where to write the data file.
    """
    from scalegauge.cli.example import run_example

    run_example(name, folder, outputs, _run)


def app(*, port: int = 8765, no_browser: bool = False) -> None:
    """Serve a page on this computer, where you drop in a file, pick columns and download the report.

    Args:
        port: The port on the loopback address.
        no_browser: Do not open the page in a browser.
    """
    from scalegauge.app import serve

    serve(port, not no_browser)


OTHER_COMMANDS: dict[str, Callable[..., None]] = {"example": example, "app": app}


def command_for(verb: Callable[..., "Result"]) -> Callable[..., tuple["Result", Outputs]]:
    """A function for cyclopts, with the verb's options and help texts, and the output flags."""
    from scalegauge.cli.outputs import check_outputs, check_scores
    from scalegauge.cli.progress import progress_on_stderr
    from scalegauge.options import FileOptions, options_of

    options = options_of(verb)

    def command(*arguments: Any, outputs: Outputs = Outputs(), **given: Any) -> tuple["Result", Outputs]:  # noqa: B008
        keywords = {
            name: pairs_of(options[name], value) if options[name].shape == "pairs" else value
            for name, value in given.items()
        }
        check_outputs(outputs, [*arguments, *keywords.values()])
        if outputs.scores is not None:
            check_scores(verb, arguments)
        with progress_on_stderr():
            return verb(*arguments, **keywords), outputs

    parameters = [
        parameter_of(option, name in FileOptions.__annotations__.keys() - {"where"}) for name, option in options.items()
    ]
    parameters.append(inspect.signature(command).parameters["outputs"].replace(annotation=Outputs))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = unwrapped_help(verb)
    return command


def _parser(first: str) -> App:
    """Only the verb that is asked for is imported. The overview needs them all."""
    parser = App(
        name="scalegauge",
        help=f"{scalegauge.__doc__}\n\nTo begin, try: scalegauge example schools",
        version=scalegauge.__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
    )
    names = [*scalegauge.VERBS, *OTHER_COMMANDS]
    if first not in (*names, "--help", "-h", "--version"):
        raise InputError(f"There is no command '{first}'. {did_you_mean(first, names)}")
    for position, name in enumerate(names):
        if first in (name, "--help", "-h"):
            command = OTHER_COMMANDS.get(name) or command_for(getattr(scalegauge, name))
            parser.command(command, name=name, sort_key=position)
    return parser


def _message(error: CycloptsError) -> str:
    """Options are compared without their dashes, which would make any two short names look alike."""
    if not isinstance(error, UnknownOptionError) or (flag := error.token.keyword or error.token.value)[:2] != "--":
        return str(error)
    names = (name for each in error.argument_collection if each.parse for name in each.names)
    near = nearest(flag[2:].partition("=")[0], (name[2:] for name in names if name.startswith("--")))
    return f"Unknown option: {flag}." + (f" Did you mean --{near[0]}?" if near else "")


def _run(words: list[str]) -> Any:
    gc.disable()  # imports leave little garbage, and looking for it is a tenth of a small analysis
    try:
        command, bound, _ = _parser(words[0]).parse_args(words, print_error=False, exit_on_error=False, verbose=False)
    except CycloptsError as error:
        # A flag that takes several values swallows a file's name that follows it.
        swallowed = isinstance(error, MissingArgumentError) and len(words) > 2 and words[1].startswith("--")
        advice = " Give the file before the flags." * swallowed
        raise InputError(f"{_message(error)}{advice}\nFor the options, run: scalegauge {words[0]} --help") from error
    finally:
        gc.freeze()
        gc.enable()
    return command(*bound.args, **bound.kwargs)


def dispatch(words: list[str]) -> None:
    """Do what the command line says."""
    if analysis := _run(words or ["--help"]):
        from scalegauge.cli.outputs import deliver

        deliver(*analysis)
