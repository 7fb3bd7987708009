"""Settings of the methods and of how they are scored."""

from citytide.conf.base import Settings


class Scoring(Settings):
    pass


class Ufai(Settings):
    pass
