"""Settings of `attstfn`, and of the transfers that it reads."""

from citytide.conf.base import Settings


class Transfers(Settings):
    pass


class Attstfn(Settings):
    pass
