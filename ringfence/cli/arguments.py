"""The command line's grammar. Each option is a parameter of its command's `run`."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from ringfence.cli import argument_types
from ringfence_core.settings import PREFIX, Settings
from ringfence_schemas.errors import Cause
from ringfence_schemas.messages import Label
from ringfence_schemas.values import plain_text
from ringfence_trainer import PRESETS

KAFKA = ["bootstrap_servers", "kafka_client"]
MODEL = ["store", "device", "alert_rate"]
CASES = [*KAFKA, "input_topic", "store", "database_url"]
CONSOLE = ("console_", "oidc_", "webhook_", "slack_")
READING = ["carry_fields", "segment_by", "absent_is_zero", "schema_registry_url"]
FILE_KINDS = "a recording, CSV, a workbook, Parquet, JSON Lines or .npy"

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
        _console,
        _worker,
        _train,
        _models,
        _cases,
        _farms,
        _similar,
        _label,
        _verdicts,
        _forget,
        _score,
        _embed,
        _evaluate,
        _backtest,
        _record,
        _replay,
        _alerts,
        _appeal,
        _dead_letters,
    ):
        define(add)
    return parser


def _demo(add: AddCommand) -> None:
    command = add("demo", "run everything at once, on an embedded broker", [*KAFKA, "alert_rate"])
    command.add_argument("--dataset", choices=["game", "mnist"], default="game")
    command.add_argument(
        "--traffic-only", action="store_true", help="only feed the input topic, until stopped"
    )
    command.add_argument("--seed", type=argument_types.natural, default=0)


def _console(add: AddCommand) -> None:
    shown = [
        *CASES,
        *READING,
        *(name for name in Settings.model_fields if name.startswith(CONSOLE)),
    ]
    command = add("console", "serve the analysts' pages and the API", shown)
    command.add_argument(
        "--demo", action="store_true", help="with a simulated game, on an embedded broker"
    )


def _worker(add: AddCommand) -> None:
    others = ("window", "train_at", "appeal_period", "database_url", "retention", "case", *CONSOLE)
    shown = [name for name in Settings.model_fields if not name.startswith(others)]
    command = add("worker", "score the input topic and publish results and alerts", shown)
    for role in ("id", "entity", "time"):
        option: dict[str, Any] = {"dest": f"{role}_field", "default": SUPPRESS, "metavar": "FIELD"}
        command.add_argument(f"--{role}", help=f"short for --{role}-field", **option)


def _train(add: AddCommand) -> None:
    shown = [*KAFKA, *MODEL, "input_topic", "window", "train_at", *READING]
    command = add("train", "fit a model to the input topic's recent window, or to a file", shown)
    command.add_argument("--from", dest="file", type=Path, help=FILE_KINDS)
    command.add_argument("--preset", choices=PRESETS, help="by default, the current model's")
    command.add_argument(
        "--shape", type=argument_types.shape, help="the rows are images, such as 1,28,28"
    )
    command.add_argument("--seed", type=argument_types.natural, default=0)
    command.add_argument(
        "--no-promote", action="store_true", help="only store the new version, to try it first"
    )
    command.add_argument("--include-replayed", action="store_true", help="train on replays too")
    command.add_argument(
        "--forget", action="store_true", help="leave out the days that the current model remembers"
    )
    _add_columns(command)


def _models(add: AddCommand) -> None:
    command = add(
        "models",
        "list, show, try, promote, roll back or prune versions",
        ["store", "appeal_period"],
    )
    actions = ["list", "show", "shadow", "promote", "rollback", "prune"]
    command.add_argument("action", nargs="?", choices=actions, default="list")
    command.add_argument(
        "version", nargs="?", help="shadow: one to try, `off`, or none for the comparison"
    )
    command.add_argument("--dry-run", action="store_true", help="prune: only say what would go")


def _cases(add: AddCommand) -> None:
    shown = [*CASES, "cases_topic", "case_rate", "cleared_for", "retention"]
    command = add("cases", "show the entities to look at, and why", shown)
    _add_listing(command, top=100)
    service = command.add_mutually_exclusive_group()
    service.add_argument(
        "--follow", action="store_true", help="keep running: collect, rank and publish cases"
    )
    service.add_argument("--collect-only", action="store_true", help="keep running: only collect")


def _farms(add: AddCommand) -> None:
    command = add("farms", "show the groups of entities that are too alike", CASES)
    command.add_argument("farm", nargs="?", metavar="FARM", help="list this farm's members")
    _add_listing(command, top=100)


def _similar(add: AddCommand) -> None:
    command = add("similar", "show the entities that behave most like one", CASES)
    command.add_argument("subject", metavar="ENTITY", type=plain_text)
    _add_listing(command, top=20)


def _verdicts(add: AddCommand) -> None:
    command = add("verdicts", "list the verdicts, newest first", CASES)
    command.add_argument("entities", nargs="*", metavar="ENTITY", type=plain_text)
    _add_listing(command, top=None)


def _label(add: AddCommand) -> None:
    command = add("label", "give a verdict, or take one back", CASES)
    command.add_argument("verdict", choices=get_args(Label))
    command.add_argument("entities", nargs="*", metavar="ENTITY", type=plain_text)
    command.add_argument(
        "--alert", dest="alerts", action="extend", nargs="+", default=[], metavar="ID"
    )
    command.add_argument("--farm", help="the members of this farm")
    command.add_argument(
        "--except",
        dest="left_out",
        action="extend",
        nargs="+",
        default=[],
        metavar="MEMBER",
        type=plain_text,
    )
    command.add_argument("--author", help="by default, your user name")
    command.add_argument("--note", help="why")
    command.add_argument(
        "--from", dest="ban_list", type=Path, metavar="FILE", help="a list of entities"
    )
    command.add_argument(
        "--allow-unseen", action="store_true", help="take a list that matches nobody"
    )
    command.add_argument(
        "--events", type=Path, metavar="FILE", help="find the entities' events here, without Kafka"
    )
    _add_time_range(command)
    _add_columns(command)


def _forget(add: AddCommand) -> None:
    command = add("forget", "erase an entity from the database and the verdicts", CASES[-2:])
    command.add_argument("entity", metavar="ENTITY", type=plain_text)
    command.add_argument("--author", help="by default, your user name")


def _evaluate(add: AddCommand) -> None:
    command = add("evaluate", "measure detection on a labelled file", MODEL)
    _add_file_and_model(command)
    command.add_argument("--baselines", action="store_true", help="add the classical detectors")
    command.add_argument(
        "--split",
        action="store_true",
        help="train on half of the file's normal rows, as is done when the store is empty",
    )
    command.add_argument("--seed", type=argument_types.natural, default=0)


def _score(add: AddCommand) -> None:
    _add_file_and_model(
        add("score", "score a file, and write CSV to standard output", MODEL + READING)
    )


def _embed(add: AddCommand) -> None:
    _add_file_and_model(add("embed", "write a file's codes as CSV to standard output", MODEL[:2]))


def _record(add: AddCommand) -> None:
    command = add("record", "copy a topic's records to a file", [*KAFKA, "input_topic"])
    command.add_argument("file", type=Path, help="the recording to create")
    command.add_argument("--topic", help="by default, the input topic")
    _add_time_range(command)
    command.add_argument(
        "--count", type=argument_types.natural, help="stop after this many records"
    )
    command.add_argument("--follow", action="store_true", help="go on with new records")


def _replay(add: AddCommand) -> None:
    command = add("replay", "publish a file to the input topic", [*KAFKA, "input_topic"])
    command.add_argument("file", type=Path, help=FILE_KINDS)
    pace = command.add_mutually_exclusive_group()
    pace.add_argument(
        "--rate", type=argument_types.positive, help="records a second (default: flat out)"
    )
    pace.add_argument(
        "--speed", type=argument_types.positive, help="1 is the original pace, 10 ten times it"
    )
    command.add_argument(
        "--as-live-events",
        action="store_true",
        help="without the replay mark, so that they are trained on, open cases and reach webhooks",
    )
    _add_columns(command)


def _alerts(add: AddCommand) -> None:
    command = add("alerts", "show alerts as they come", [*KAFKA, "anomalies_topic"])
    _add_time_range(command)
    command.add_argument(
        "--entity", dest="entities", action="append", default=[], metavar="ENTITY", type=plain_text
    )
    command.add_argument("--cases", action="store_true", help="group by entity, and rank")
    command.add_argument("--format", choices=["text", "jsonl", "csv"], default="text")
    command.add_argument(
        "--follow",
        action=BooleanOptionalAction,
        help="the last 24 hours and then new alerts; the default for text without --until",
    )


def _appeal(add: AddCommand) -> None:
    command = add("appeal", "reproduce an alert from its stored model", [*KAFKA, "store"])
    command.add_argument("alert_id")
    command.add_argument(
        "--from", dest="file", type=Path, help="alerts exported as JSON Lines, not the topic"
    )


def _backtest(add: AddCommand) -> None:
    command = add("backtest", "score a file as a worker would, and write a report", MODEL)
    _add_file_and_model(command)
    command.add_argument(
        "--against",
        metavar="VERSION",
        help="compare with this one, `current`, or another store's current one",
    )
    file: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    command.add_argument("--report", default="backtest.html", help="default: %(default)s", **file)
    command.add_argument("--alerts", help="also write the alerts, as JSON Lines", **file)
    command.add_argument("--banned", help="a list of the anomalous entities, as labels", **file)
    limit: dict[str, Any] = {"type": argument_types.share, "metavar": "SHARE"}
    command.add_argument("--min-recall", help="exit with 4 under this", **limit)
    command.add_argument("--max-alert-rate", help="exit with 4 if more events alert", **limit)


def _dead_letters(add: AddCommand) -> None:
    shown = [*KAFKA, "input_topic", "dead_letter_topic"]
    command = add("dead-letters", "list dead letters, or send them through again", shown)
    command.add_argument("action", nargs="?", choices=["list", "resend"], default="list")
    command.add_argument("--cause", choices=list(map(str, Cause)), help="only those of this cause")
    _add_time_range(command)


def _add_file_and_model(command: ArgumentParser) -> None:
    command.add_argument("file", type=Path, help=FILE_KINDS)
    command.add_argument(
        "--model", dest="version", metavar="VERSION", help="by default, the current one"
    )
    _add_columns(command)


def _add_listing(command: ArgumentParser, top: int | None) -> None:
    command.add_argument(
        "--from", dest="file", type=Path, help=f"{FILE_KINDS}, in place of the live stream"
    )
    command.add_argument(
        "--top",
        type=argument_types.natural,
        default=top,
        metavar="N",
        help=f"default: {top or 'all'}",
    )
    command.add_argument("--format", choices=["text", "jsonl", "csv"], default="text")
    _add_columns(command)


def _add_time_range(command: ArgumentParser) -> None:
    forms = "a time (2027-01-31T18:00, UTC by default) or an age (15m, 24h)"
    command.add_argument("--since", type=argument_types.moment, default=0, help=forms)
    command.add_argument("--until", type=argument_types.moment, help="a time or an age")


def _add_columns(command: ArgumentParser) -> None:
    group = command.add_argument_group("columns or fields, where their names do not tell")
    option: dict[str, Any] = {"metavar": "COLUMN"}
    group.add_argument("--id", help="each event's id", **option)
    group.add_argument("--entity", help="the account or other entity", **option)
    group.add_argument("--time", help="each event's time, or DATE,TIME", **option)
    group.add_argument("--label", help="1 for an anomaly, 0 for a normal event", **option)
    option |= {"action": "append", "default": []}
    group.add_argument("--ignore", help="not a feature; repeatable", **option)
    group.add_argument("--feature", help="a feature, whatever it looks like; repeatable", **option)
    option |= {"metavar": "LABEL"}
    group.add_argument("--normal", help="such as BENIGN; any other label is an anomaly", **option)
    group.add_argument("--encoding", help="of a text file, such as cp949 or utf-16. Default: utf-8")


def _add_settings(command: ArgumentParser, shown: Sequence[str]) -> None:
    """Every command takes every setting. Its help shows those that matter most to it."""
    group = command.add_argument_group(f"settings (also {PREFIX}* variables, and .env)")
    for name, field in Settings.model_fields.items():
        default = "" if field.default is None else f" Default: {field.default}."
        switch: dict[str, Any] = (
            {"nargs": "?", "const": True} if field.annotation in (bool, bool | None) else {}
        )
        group.add_argument(
            f"--{name.replace('_', '-')}",
            default=SUPPRESS,
            metavar="true|false" if switch else name.rpartition("_")[2].upper(),
            help=f"{field.description}{default}".replace("%", "%%") if name in shown else SUPPRESS,
            **switch,
        )
