from ringfence.cli.authors import user_name
from ringfence_cases.database.connection import Database
from ringfence_cases.forgetting import forget
from ringfence_core.settings import Settings
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.text import printable


def run(settings: Settings, entity: str, author: str | None) -> None:
    with Database(settings) as database:
        was_known = forget(entity, VerdictStore(settings.store), database, author or user_name())
        places = f"{database.name} and the store" if database.exists else "the store"
        if was_known:
            print(f"{printable(entity)} is erased from {places}.")
        else:
            print(f"Nothing on {printable(entity)} was found in {places}, so check the id.")
        if not database.exists:
            print(f"There is no {database.name}. Any database on this store will erase it too.")
    print("Kafka's topics keep its records until their retention ends.")
