"""The methods. Each is a folder whose `train` module has `train(config, store) -> Outcome` and, if its first run
carries a model, `label(config, store, model) -> Outcome`. They are declared in `citytide.conf.methods`.

The front door imports this module, so it loads no heavy library.
"""

from citytide.conf.settings import METHODS, Config

__all__ = ["METHODS", "model_used", "pinned"]


def model_used(config: Config, method: str) -> str | None:
    """Which model `models` means now. Without one, nothing is imported or asked."""
    if not config.models.get(method):
        return None
    from citytide.training.tracking.registry import resolve

    version = resolve(config, method)
    return f"{version.uri} ({version.source})"


def pinned(config: Config) -> Config:
    """With each alias and `latest` turned into a number, so that one that moves during a run changes nothing."""
    if not (named := [name for name, uri in config.models.items() if uri]):
        return config
    from citytide.training.tracking.registry import resolve

    return config.model_copy(update={"models": {name: resolve(config, name).uri for name in named}})
