"""The command line's grammar. Each option is a parameter of its command's `run`."""

import math
import time
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ringfence_trainer import PRESETS
from ringfence_worker.settings import PREFIX, Settings, parse_duration

KAFKA = ["bootstrap_servers", "kafka_client"]
MODEL = ["store", "device", "alert_rate"]
FILE_KINDS = "a recording, CSV, Parquet, JSON Lines or .npy"

AddCommand = Callable[[str, str, Sequence[str]], ArgumentParser]


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="ringfence", description="Anomaly detection on Kafka streams.")
    parser.add_argument("--version", action="version", version=f"ringfence {version('ringfence')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str, settings: Sequence[str]) -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, allow_abbrev=False
        )
        _add_settings(command, shown=settings)
        return command

    for define in (
        _demo,
        _worker,
        _train,
        _models,
        _label,
        _score,
        _embed,
        _evaluate,
        _record,
        _replay,
        _alerts,
    ):
        define(add)
    return parser


def _demo(add: AddCommand) -> None:
    command = add("demo", "run everything at once, on an embedded broker", [*KAFKA, "alert_rate"])
    command.add_argument("--dataset", choices=["game", "mnist"], default="game")
    command.add_argument("--seed", type=_natural, default=0)


def _worker(add: AddCommand) -> None:
    shown = [
        name
        for name in Settings.model_fields
        if name not in ("window", "train_at", "appeal_period")
    ]
    add("worker", "score the input topic and publish results and alerts", shown)


def _train(add: AddCommand) -> None:
    shown = [*KAFKA, *MODEL, "input_topic", "window", "train_at"]
    command = add("train", "fit a model to the input topic's recent window, or to a file", shown)
    command.add_argument("--from", dest="file", type=Path, help=FILE_KINDS)
    command.add_argument("--preset", choices=PRESETS, help="by default, the current model's")
    command.add_argument("--shape", type=_shape, help="the rows are images, such as 1,28,28")
    command.add_argument("--seed", type=_natural, default=0)
    command.add_argument("--include-replayed", action="store_true", help="train on replays too")
    _add_columns(command)


def _models(add: AddCommand) -> None:
    command = add(
        "models", "list, show, promote, roll back or prune versions", ["store", "appeal_period"]
    )
    actions = ["list", "show", "promote", "rollback", "prune"]
    command.add_argument("action", nargs="?", choices=actions, default="list")
    command.add_argument("version", nargs="?", help="for show, promote and rollback")
    command.add_argument("--dry-run", action="store_true", help="prune: only say what would go")


def _label(add: AddCommand) -> None:
    command = add("label", "give a verdict, for the next refit to learn from", [*KAFKA, "store"])
    command.add_argument("verdict", choices=["anomalous", "normal", "incident"])
    command.add_argument("entities", nargs="*", metavar="ENTITY")
    command.add_argument(
        "--alert", dest="alerts", action="extend", nargs="+", default=[], metavar="ID"
    )
    command.add_argument(
        "--from", dest="ban_list", type=Path, metavar="FILE", help="a list of entities"
    )
    command.add_argument(
        "--events", type=Path, metavar="FILE", help="find the entities' events here, without Kafka"
    )
    _add_time_range(command)
    _add_columns(command)


def _evaluate(add: AddCommand) -> None:
    command = add("evaluate", "measure detection on a labelled file", MODEL)
    _add_file_and_model(command)
    command.add_argument("--baselines", action="store_true", help="add the classical detectors")
    command.add_argument(
        "--split",
        action="store_true",
        help="train on half of the file's normal rows, as is done when the store is empty",
    )
    command.add_argument("--seed", type=_natural, default=0)


def _score(add: AddCommand) -> None:
    _add_file_and_model(add("score", "score a file, and write CSV to standard output", MODEL))


def _embed(add: AddCommand) -> None:
    _add_file_and_model(add("embed", "write a file's codes as CSV to standard output", MODEL[:2]))


def _record(add: AddCommand) -> None:
    command = add("record", "copy a topic's records to a file", [*KAFKA, "input_topic"])
    command.add_argument("file", type=Path, help="the recording to create")
    command.add_argument("--topic", help="by default, the input topic")
    _add_time_range(command)
    command.add_argument("--count", type=_natural, help="stop after this many records")
    command.add_argument("--follow", action="store_true", help="go on with new records")


def _replay(add: AddCommand) -> None:
    command = add("replay", "publish a file to the input topic", [*KAFKA, "input_topic"])
    command.add_argument("file", type=Path, help=FILE_KINDS)
    command.add_argument("--rate", type=_positive, help="records a second (default: flat out)")
    _add_columns(command)


def _alerts(add: AddCommand) -> None:
    command = add("alerts", "show alerts as they come", [*KAFKA, "anomalies_topic"])
    _add_time_range(command, since="24h")
    command.add_argument("--no-follow", dest="follow", action="store_false", help="stop at the end")


def _add_file_and_model(command: ArgumentParser) -> None:
    command.add_argument("file", type=Path, help=FILE_KINDS)
    command.add_argument("--model", metavar="VERSION", help="by default, the current one")
    _add_columns(command)


def _add_time_range(command: ArgumentParser, since: str | None = None) -> None:
    forms = "a time (2027-01-31T18:00, UTC by default) or an age (15m, 24h)"
    default = f"default: {since or 'the beginning'}"
    command.add_argument("--since", type=_moment, default=since or 0, help=f"{forms}; {default}")
    command.add_argument("--until", type=_moment, help="a time or an age")


def _add_columns(command: ArgumentParser) -> None:
    group = command.add_argument_group("a table's columns, where their names do not tell")
    option: dict[str, Any] = {"metavar": "COLUMN"}
    group.add_argument("--id", help="each event's id", **option)
    group.add_argument("--entity", help="the account or other entity", **option)
    group.add_argument("--time", help="each event's time", **option)
    group.add_argument("--label", help="1 for an anomaly, 0 for a normal event", **option)
    option |= {"action": "append", "default": []}
    group.add_argument("--ignore", help="not a feature; repeatable", **option)
    group.add_argument("--feature", help="a feature, whatever its name; repeatable", **option)


def _add_settings(command: ArgumentParser, shown: Sequence[str]) -> None:
    """Every command takes every setting. Its help shows those that matter most to it."""
    group = command.add_argument_group(f"settings (also {PREFIX}* variables, and .env)")
    for name, field in Settings.model_fields.items():
        default = "" if field.default is None else f" Default: {field.default}."
        switch: dict[str, Any] = {"nargs": "?", "const": True} if field.annotation is bool else {}
        group.add_argument(
            f"--{name.replace('_', '-')}",
            default=SUPPRESS,
            metavar="true|false" if switch else name.rpartition("_")[2].upper(),
            help=f"{field.description}{default}".replace("%", "%%") if name in shown else SUPPRESS,
            **switch,
        )


def _moment(text: str) -> int:
    """Epoch milliseconds."""
    try:
        seconds = time.time() - parse_duration(text).total_seconds()
    except ValueError:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise ArgumentTypeError(
                "give a time like 2027-01-31T18:00, or an age like 2h"
            ) from None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return max(int(1000 * seconds), 0)


def _shape(text: str) -> tuple[int, ...]:
    return tuple(map(_natural, text.strip("()").lower().replace("x", ",").split(",")))


def _natural(text: str) -> int:
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number above 0")
