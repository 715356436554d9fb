"""`make kafka`: a broker on the default port, until Ctrl-C."""

import argparse
import signal
import sys

from deploy.local_kafka import KafkaUnavailableError, local_kafka

argparse.ArgumentParser(description=__doc__).parse_args()
signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    with local_kafka(port=9092) as address:
        print(f"Apache Kafka listens on {address}. Ctrl-C stops it and drops its data.", flush=True)
        signal.pause()
except KafkaUnavailableError as error:
    sys.exit(f"Cannot start Kafka: {error}")
except KeyboardInterrupt:
    pass
