"""Settings of `attstfn`, and of the transfers that it reads."""

from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveFloat, PositiveInt

from citytide.conf.base import Settings
from citytide.conf.methods.declaration import Method, MethodSettings

Form = Literal["series", "rows"]
Area = Literal["diagonals", "exact"]
Baseline = Literal["lstm", "att_lstm", "gru", "att_gru", "tcn", "encoder_decoder"]


class Transfers(Settings):
    max_minutes: PositiveFloat = 60  # a longer wait for the next fare is a break or a change of shift


class Attstfn(MethodSettings):
    method = Method(
        "Each region's use, from where empty taxis go.",
        lambda config: ["transfers", "regions", *["support"] * bool(config.is_tiled and config.tables_reading_inputs)],
        ("scoring.folds", "scoring.min_events"),
        needs_labels=True,
    )

    forms: Annotated[list[Form], Field(min_length=1)] = ["series"]  # the first makes the map
    baselines: list[Baseline] = list(get_args(Baseline))  # each is trained in every form
    area: Area = "diagonals"
    series_channels: PositiveInt = 16
    row_channels: PositiveInt = 64
    rows_per_region: PositiveInt = 32  # of each end, for training and for the region's label
    series_learning_rate: PositiveFloat = 0.01
    row_learning_rate: PositiveFloat = 0.003
    max_epochs: PositiveInt = 8
    max_steps: PositiveInt = 200  # batches per network, rounded up to a whole epoch
    patience: PositiveInt = 5  # the recurrent baselines spend their first epochs on a plateau
