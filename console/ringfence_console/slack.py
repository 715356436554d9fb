"""Sends Slack one digest of the new cases and verdicts in each interval, at most."""

from typing import Any

import httpx2
import msgspec
from pydantic import SecretStr

from ringfence_cases.database import case_log, cursors, tallies
from ringfence_cases.database.connection import Database
from ringfence_cases.database.lease import Lease
from ringfence_cases.database.tallies import Tally
from ringfence_console.posting import post
from ringfence_core.clock import now_ms
from ringfence_core.settings import Settings
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import CaseChange
from ringfence_schemas.text import printable

NAME = "slack"
SHOWN_CASES, MAX_LINE = 5, 400


class Digest:
    def __init__(self, url: SecretStr, settings: Settings, database: Database) -> None:
        self._url, self._settings, self._database = url, settings, database
        self._lease, self._client = Lease(database, NAME), httpx2.Client()

    def send_if_due(self) -> None:
        now, interval = now_ms(), int(1000 * self._settings.slack_interval.total_seconds())
        with self._database.reading() as connection:
            since = cursors.positions(connection).get(NAME, 0)
            if now < since + interval:
                return
            tally = tallies.tally(connection, since or now - interval, now)
            cases = case_log.opened_since(connection, tally.since) if tally.cases else []
        if not (tally.cases or tally.verdicts):
            return
        # The digest is marked as sent first. A lost one does less harm than a flood of repeats.
        with self._database.writing() as connection:
            if (
                not self._lease.take(connection)
                or cursors.positions(connection).get(NAME, 0) != since
            ):
                return
            cursors.advance(connection, {NAME: now})
        if fault := post(
            self._client, self._url, msgspec.json.encode(self._message(tally, cases)), {}
        ):
            raise RingfenceError(f"Slack did not get its digest, because {fault}")

    def _message(self, tally: Tally, cases: list[CaseChange]) -> dict[str, Any]:
        summary = (
            f"Ringfence. New cases: {tally.cases:,}. Verdicts: {tally.verdicts:,}."
            f" Bans: {tally.bans:,}. Reversals: {tally.reversals:,}."
        )
        # A farm takes one line, however many of its members have a case.
        riskiest_last = sorted(cases, key=lambda case: case.risk)
        leaders = {case.farm or case.entity: case for case in riskiest_last}.values()
        shown = sorted(leaders, key=lambda case: -case.risk)[:SHOWN_CASES]
        lines = [
            printable(f"{case.farm or case.entity}: {case.reason}")[:MAX_LINE] for case in shown
        ]
        blocks = [_section(text, "plain_text") for text in (summary, *lines)]
        if url := self._settings.console_url:
            blocks.append(_section(f"<{url}|Open the queue>", "mrkdwn"))
        return {"text": summary, "blocks": blocks}


def _section(text: str, kind: str) -> dict[str, Any]:
    if kind == "plain_text":
        # Slack reads these three as markup, such as a mention of the whole channel.
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {"type": "section", "text": {"type": kind, "text": text}}
