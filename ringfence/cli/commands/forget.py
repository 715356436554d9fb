from ringfence.cli.authors import user_name
from ringfence_cases.database.connection import Database
from ringfence_cases.forgetting import forget
from ringfence_core.settings import Settings
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.text import printable


def run(settings: Settings, entity: str, author: str | None) -> None:
    with Database(settings) as database:
        forget(entity, VerdictStore(settings.store), database, author or user_name())
        print(f"{printable(entity)} is erased from the store's verdicts.")
        if database.exists:
            print(f"It is erased from {database.name}.")
        else:
            print(f"There is no {database.name}. Any database on this store will erase it too.")
    print("Kafka's topics keep its records until their retention ends.")
