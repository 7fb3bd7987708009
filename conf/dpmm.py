"""Settings of `dpmm`."""

from citytide.conf.base import Settings


class Dpmm(Settings):
    pass
