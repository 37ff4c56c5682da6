"""The schema of a config's `[pretrain]` table."""

from xilrl.protocol.record import Settings


class Pretraining(Settings):
    pass
