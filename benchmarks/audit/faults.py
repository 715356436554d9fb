"""The faults to inject. Each checks how the workers react, and then undoes what it can."""

import shutil
import signal
import time
from collections import Counter
from pathlib import Path

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from benchmarks.audit.deployment import DELIVERY_SECONDS, SESSION_SECONDS, AuditError, until

BURST_EVENTS = 3000


def _mid_batch(deployment):
    """Send a burst of events, and return at a random moment while the workers process it."""
    deployment.feed.send(BURST_EVENTS)
    deployment.feed.flush(1)
    time.sleep(deployment.random.uniform(0, 0.25))


def sigkill(deployment):
    _mid_batch(deployment)
    deployment.take_worker().kill()
    deployment.add_worker()


def sigstop(deployment):
    """Pause a worker in mid-batch, and resume it once another worker has done that batch."""
    _mid_batch(deployment)
    sleeper = deployment.take_worker()
    sleeper.send_signal(signal.SIGSTOP)
    time.sleep(SESSION_SECONDS)
    if not deployment.workers:
        deployment.add_worker()
    deployment.catch_up()
    joins = sleeper.said("partitions assigned")
    sleeper.send_signal(signal.SIGCONT)
    deployment.workers.append(sleeper)
    deployment.until(lambda: sleeper.said("partitions assigned") > joins, "the sleeper to rejoin")


def join_and_leave(deployment):
    deployment.add_worker()
    while len(deployment.workers) > 1:
        _mid_batch(deployment)
        deployment.dismiss(deployment.take_worker())


def added_partition(deployment):
    topic, feed = deployment.names.input_topic, deployment.feed
    deployment.admin.create_partitions([NewPartitions(topic, feed.partitions + 1)])[topic].result()
    deployment.until(feed.widen, "the new partition")
    feed.send(BURST_EVENTS)


def aborted_input(deployment):
    deployment.feed.send_and_abort(100)


def rejecting_output(deployment):
    """Every worker must exit and name the topic. Then a supervisor would start them again."""
    topic = deployment.random.choice(deployment.names[2:])
    workers, deployment.workers = deployment.workers, []
    # The limit is smaller than any output, but fits a transaction marker. Kafka needs to write that
    # marker to abort.
    _limit_records(deployment, topic, 100)
    for worker in workers:
        if until(worker.poll, f"{worker.log} to exit") != 1 or not worker.said("publish", topic):
            raise AuditError(f"{worker.log} did not exit with the cause")
    _limit_records(deployment, topic, 2**20 + 12)
    deployment.add_worker()


def _limit_records(deployment, topic, size):
    entry = ConfigEntry("max.message.bytes", f"{size}", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    deployment.admin.incremental_alter_configs([resource])[resource].result()


def model_swap(deployment):
    deployment.promote_next_model()
    _mid_batch(deployment)
    _await_log(deployment, "model loaded", deployment.sound_models[-1])


def corrupt_model(deployment):
    def flip_a_bit(weights):
        content = bytearray(weights.read_bytes())
        content[-1] ^= 1
        weights.write_bytes(content)

    _point_at_bad_model(deployment, flip_a_bit)


def half_written_model(deployment):
    def cut(weights):
        weights.write_bytes(weights.read_bytes()[: weights.stat().st_size // 2])

    _point_at_bad_model(deployment, cut)


def missing_model(deployment):
    _point_at_bad_model(deployment, lambda weights: shutil.rmtree(weights.parent))


def _point_at_bad_model(deployment, damage):
    store, good, bad = deployment.store, deployment.sound_models[-1], deployment.add_model()
    damage(Path(store.name, "versions", bad, "weights.safetensors"))
    pointer = Path(store.name, "current.json")
    pointer.write_text(pointer.read_text().replace(good, bad))
    _await_log(deployment, "model not loaded", bad)
    deployment.feed.send(BURST_EVENTS)
    deployment.catch_up()
    store.promote(good)


def _await_log(deployment, *words):
    deployment.until(lambda: all(worker.said(*words) for worker in deployment.workers), words)


def broker_restart(nodes, deployments):
    _bounce(deployments, [deployments[0].random.choice(nodes)], signal.SIGTERM, 0)


def leader_loss(nodes, deployments):
    """Kills the broker that leads the most partitions, and waits for work to go on without it."""
    ((leader, _),) = Counter(p.leader for p in _partitions(deployments)).most_common(1)
    _bounce(deployments, [nodes[leader]], signal.SIGKILL, None)


def long_outage(nodes, deployments):
    """Kill all brokers for longer than every timeout of a worker, except `GIVE_UP_AFTER`."""
    _bounce(deployments, nodes, signal.SIGKILL, 2 * DELIVERY_SECONDS)


def _bounce(deployments, nodes, how, seconds):
    for deployment in deployments:
        deployment.feed.send(BURST_EVENTS)
    for node in nodes:
        node.stop(how)
    if seconds is None:
        for deployment in deployments:
            deployment.catch_up()
    else:
        time.sleep(seconds)
    for node in nodes:
        node.start()
    for node in nodes:
        node.await_port()
    until(
        lambda: all(len(p.isrs) == len(p.replicas) for p in _partitions(deployments)),
        "every replica to be in sync",
    )


def _partitions(deployments):
    topics = deployments[0].admin.list_topics(timeout=5).topics
    return [partition for topic in topics.values() for partition in topic.partitions.values()]


OF_A_DEPLOYMENT = [
    sigkill,
    sigkill,
    sigkill,
    sigstop,
    sigstop,
    join_and_leave,
    added_partition,
    aborted_input,
    rejecting_output,
    model_swap,
    corrupt_model,
    half_written_model,
    missing_model,
]
OF_THE_CLUSTER = [broker_restart, leader_loss, long_outage]
