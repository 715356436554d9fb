"""What a loop can reach that knows its one input form, and checks and explains nothing."""

from itertools import chain

import msgspec
import numpy as np
import torch


class Event(msgspec.Struct, gc=False):
    id: str
    entity: str
    ts: int
    features: list[float]


class Result(msgspec.Struct, gc=False):
    id: str
    entity: str
    ts: int
    score: float
    anomaly: bool
    autoencoder: float
    svdd: float
    model: str = "1"


class HandWritten:
    """msgspec for MessagePack arrays, and the baseline's two networks in bare torch."""

    def __init__(self, pair):
        self.pair = pair
        self.decode = msgspec.msgpack.Decoder(Event).decode
        self.encode = msgspec.msgpack.Encoder().encode
        self.autoencoder, self.svdd = pair.autoencoder.model.eval(), pair.svdd.model_.eval()
        self.mean, self.spread = (
            torch.tensor(each, dtype=torch.float32)
            for each in (pair.svdd.scaler_.mean_, pair.svdd.scaler_.scale_)
        )

    @torch.inference_mode()
    def score(self, rows):
        x = (torch.from_numpy(rows) - self.mean) / self.spread
        errors = (self.autoencoder(x) - x).norm(dim=1)
        distances = (self.svdd(x) - self.pair.svdd.c_).square().sum(dim=1)
        return errors / self.pair.spreads[0] + distances / self.pair.spreads[1], errors, distances

    def outputs(self, values, topics):
        events, threshold = list(map(self.decode, values)), self.pair.threshold
        numbers = chain.from_iterable([event.features for event in events])
        rows = np.fromiter(numbers, np.float32).reshape(len(events), -1)
        columns = (column.tolist() for column in self.score(rows))
        for event, score, error, distance in zip(events, *columns, strict=True):
            flagged, key = score > threshold, event.entity.encode()
            result = Result(event.id, event.entity, event.ts, score, flagged, error, distance)
            yield topics.scores_topic, self.encode(result), key
            if flagged:
                alert = msgspec.structs.asdict(result) | {"features": event.features}
                yield topics.anomalies_topic, self.encode(alert), key
