"""The parts of a running console that requests use."""

from typing import Annotated

from fastapi import Depends, Request

from ringfence_cases.database.connection import Database
from ringfence_cases.desk.decisions import Decisions
from ringfence_cases.desk.models import Models
from ringfence_cases.desk.worklist import Worklist
from ringfence_cases.service import CaseService
from ringfence_console.keys import Keys
from ringfence_core.settings import Settings
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.store import VerdictStore


class Console:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings, self.database = settings, database
        self.service = CaseService(settings, database)
        self.worklist = Worklist(database, self.service.ranker)
        self.models = Models(ModelStore(settings.store), database)
        self.verdict_store = VerdictStore(settings.store)
        self.keys = Keys(settings, database)

    def decisions(self) -> Decisions:
        return Decisions(self.settings, self.database, self.worklist.view())


async def console_of(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


ThisConsole = Annotated[Console, Depends(console_of)]
