"""How fast the console answers, with many simulated entities and alerts, while events arrive."""

import multiprocessing
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, closing

import httpx2
import numpy as np
import sqlalchemy as sa

import ringfence
from benchmarks.common import arguments, print_header, print_row
from benchmarks.many_entities import simulated
from deploy.local_kafka import local_kafka
from deploy.local_postgres import DEBIAN_FOLDERS, local_postgres
from ringfence_cases import service
from ringfence_cases.database.alerts import add_alerts
from ringfence_cases.database.connection import Database
from ringfence_cases.database.evidence import Evidence
from ringfence_cases.database.history import kept_days
from ringfence_cases.database.tables import alerts, profiles
from ringfence_cases.profiles import Profiles
from ringfence_cases.running_sums import RunningDays
from ringfence_console.server import running_console
from ringfence_core.clock import now_ms
from ringfence_core.detector.devices import limit_threads
from ringfence_core.kafka import connect
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.logs import configure_logging
from ringfence_core.scoring import StreamScorer
from ringfence_core.settings import Settings
from ringfence_schemas import encode_event
from ringfence_schemas.records import Outgoing, Record, Records

TOKEN = "only-for-this-benchmark"
CHUNK = 100_000


def fill(settings, rows, alerts_each):
    """Write the profiles as a collector does. The database makes the alerts, as copies of one."""
    detector = ringfence.fit(rows[-CHUNK:])
    detector.save(settings.store)
    event = Record(0, 0, now_ms(), b"player-0", encode_event(100 * rows[0]), None)
    (alert,) = StreamScorer(detector.model).score(Records.of("inputs", [event])).alerts()
    with Database(settings) as database:
        for start in range(0, len(rows), CHUNK):
            part = rows[start : start + CHUNK]
            names = [f"player-{start + n}" for n in range(len(part))]
            times, scores = np.full(len(part), now_ms()), detector.score(part).score
            days = RunningDays(part.shape[1], kept_days())
            days.add(np.arange(len(part)), part, times, scores)
            new = Profiles.of_events(detector.model.layout, part, names, times, scores)
            Evidence(database, "inputs").add(new, days.total(names), {}, {}, erasure=0)
        with database.writing() as connection:
            add_alerts(connection, [(alert, now_ms())])
            message = connection.scalar(sa.select(alerts.c.message))
        for n in range(alerts_each):
            own_id = sa.cast(profiles.c.key.op("||")(sa.literal(b"%d" % n)), sa.LargeBinary)
            values = sa.literal(now_ms(), sa.BigInteger), sa.false(), sa.literal(message)
            copies = sa.select(own_id, profiles.c.key, *values).order_by(profiles.c.key)
            with database.writing() as connection:
                connection.execute(alerts.insert().from_select(alerts.c, copies))
        with database.writing() as connection:
            connection.exec_driver_sql("ANALYZE")
    return alert.alert_id


def serve(settings, link, keep_building):
    configure_logging("warning")
    limit_threads(settings.threads)
    with running_console(settings) as url:
        link.put(url)
        keep_building.wait()
        service.WAIT_PER_BUILD = 0
        threading.Event().wait()


def publish(settings, rows, rate):
    rng = np.random.default_rng(0)
    with closing(connect(settings.connection).producer()) as producer:
        while True:
            due, chosen = time.monotonic() + 0.1, rng.integers(len(rows), size=rate // 10)
            keys, values = [b"player-%d" % n for n in chosen], list(map(encode_event, rows[chosen]))
            producer.send(Outgoing(settings.input_topic, keys, values))
            producer.confirm()
            time.sleep(max(due - time.monotonic(), 0))


def work(client, entities, alert_id, seconds):
    """An analyst who hardly pauses. Returns the milliseconds of each kind of request."""
    times, rng, end = defaultdict(list), np.random.default_rng(), time.monotonic() + seconds

    def timed(kind, path, method="GET", **options):
        time.sleep(0.03)
        start = time.perf_counter()
        answer = client.request(method, path, **options)
        times[kind].append(1000 * (time.perf_counter() - start))
        assert answer.status_code in (200, 303), answer.text
        return answer

    while time.monotonic() < end:
        timed("Queue", "/")
        timed("Queue, filtered", "/?kind=unusual&hours=24")
        farm = rng.choice(timed("The API's farms", "/api/farms").json())["id"]
        timed("Farm", f"/farms/{farm}")
        timed("Search", f"/search?q={alert_id}")
        timed("Appeal", f"/alerts/{alert_id}/appeal")
        for page in ("Farms", "Overview", "Models", "Deliveries"):
            timed(page, f"/{page.lower()}")
        for _ in range(2):
            query = {"entity": f"player-{rng.integers(entities)}"}
            timed("Account", "/account", params=query)
            label = {"label": rng.choice(["anomalous", "normal"])}
            timed(
                "Verdict, and the next case", "/account/verdict", "POST", params=query, data=label
            )
        seen = client.get(f"/api/farms/{farm}").json()["fingerprint"]
        verdict = {"label": "anomalous", "fingerprint": seen}
        done = timed("Verdict on a farm", f"/api/farms/{farm}/verdicts", "POST", json=verdict)
        timed("Undoing that", f"/actions/{done.json()['id']}/undo", "POST")
    return times


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("database", choices=["sqlite", "postgresql"])
    parser.add_argument("--entities", type=int, default=1_000_000)
    parser.add_argument("--alerts-each", type=int, default=10)
    parser.add_argument("--rate", type=int, default=1000, help="events a second")
    parser.add_argument("--seconds", type=int, default=75, help="for each of the two phases")
    options, processes = parser.parse_args(), multiprocessing.get_context("spawn")
    rows = simulated(options.entities, np.random.default_rng(0))
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = f"sqlite:///{folder}/ringfence.db"
        if options.database == "postgresql":
            url = stack.enter_context(local_postgres(DEBIAN_FOLDERS[-1])).new_database()
        own = {"store": folder, "database_url": url, "console_token": TOKEN, "console_port": 0}
        settings = Settings(bootstrap_servers=stack.enter_context(local_kafka()), **own)
        ensure_topics(connect(settings.connection), settings.topics)
        alert_id = fill(settings, rows, options.alerts_each)

        def start(target, *arguments):
            (process := processes.Process(target=target, args=(settings, *arguments))).start()
            stack.callback(process.kill)

        link, keep_building, started = processes.Queue(), processes.Event(), time.monotonic()
        start(serve, link, keep_building)
        client = httpx2.Client(base_url=link.get(), headers={"authorization": f"Bearer {TOKEN}"})
        while not client.get("/api/status", timeout=60).json()["entities"]:
            time.sleep(1)
        print(f"The first ranking took {time.monotonic() - started:.0f} seconds.")
        start(publish, rows, options.rate)
        time.sleep(10)
        phases = [work(client, len(rows), alert_id, options.seconds)]
        keep_building.set()
        phases.append(work(client, len(rows), alert_id, options.seconds))
    print_header("Milliseconds", "Requests", "Median", "p95", "During a rebuild: median", "p95")
    for kind in phases[0]:
        quantiles = (q for times in phases for q in np.quantile(times[kind], [0.5, 0.95]))
        print_row(kind, sum(len(times[kind]) for times in phases), *quantiles)


if __name__ == "__main__":
    main()
