"""Settings of `tp2e`."""

from citytide.conf.base import Settings


class Tp2e(Settings):
    pass
