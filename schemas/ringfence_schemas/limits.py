"""Input past these limits is refused. docs/messages.md lists them for users."""

MAX_RECORD_BYTES = 16 * 2**20
MAX_JSON_BYTES = 2 * 2**20
"""This is three times the widest event. Parsed JSON can take thirty times its size in memory."""
MAX_WIDTH = 16_384
MAX_NAMES_BYTES = 262_144
"""The limit on all of a model's feature names together. It keeps any alert within one record."""
MAX_BLOCK_ROWS = 262_144
MAX_BLOCK_VALUES = 2**25
"""The limit on a block's rows times the model's features, of which it may name only a few."""
MAX_TEXT_LENGTH = 1_024
"""The limit on an id, an entity or a feature's name."""
MAX_TIMESTAMP = 253_402_300_799_999
"""The last millisecond of the year 9999."""
MAX_OUTPUT_BYTES = 1_000_000
"""The limit on a record that Ringfence writes: a broker's default, less room for framing."""
MAX_FIELDS = 2 * MAX_WIDTH
"""The limit on all of an event's fields together, features or not."""
MAX_DEPTH = 8
"""Fields that are nested deeper than this are not looked at."""
MAX_CARRIED_FIELDS = 32
MAX_SEGMENT_LENGTH = 100
"""A segment's name is cut here, because a sender chooses it."""
MAX_BATCH_BYTES = 64 * 2**20
"""The limit on a Kafka batch of records, once it is decompressed."""
