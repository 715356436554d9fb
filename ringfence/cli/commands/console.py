from contextlib import ExitStack
from importlib.util import find_spec

from ringfence.cli.signals import on_stop_signal
from ringfence_core.detector.devices import limit_threads
from ringfence_core.settings import Settings
from ringfence_schemas.errors import RingfenceError


def run(settings: Settings, demo: bool) -> None:
    if not all(map(find_spec, ("fastapi", "uvicorn", "authlib", "standardwebhooks"))):
        raise RingfenceError.missing_extra("the console", "console")
    from ringfence.demo.live_game import live_game
    from ringfence_console.server import running_console

    limit_threads(settings.threads)
    with ExitStack() as stack:
        if demo:
            settings = stack.enter_context(live_game(settings))
        wait = on_stop_signal()
        print(f"The console is at {stack.enter_context(running_console(settings))}", flush=True)
        wait()
