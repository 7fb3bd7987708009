"""Settings of `embedding`."""

from citytide.conf.base import Settings


class Embedding(Settings):
    pass
