"""Release 0.2.0 logged its models as pickles of its own classes. This reads them into today's."""

import io
import pickle
from functools import cached_property
from typing import Any

import pandas as pd
from mlflow.pyfunc import PythonModel

from citytide.training.tracking.model_files import Model, class_of

# Under `citytide`, as they were then. A part whose attributes change needs its old ones converted here.
_THEN = {
    "conf.dpmm:Dpmm": "dpmm.settings",
    "training.attstfn.model:TransferModel": "attstfn",
    "training.attstfn.model:Encoding": "attstfn.encoding",
    "training.attstfn.model:Scales": "attstfn.scales",
    "training.attstfn.network:Network": "attstfn.network",
    "training.controls:Control": "control",
    "training.dpmm.clusters:Clusters": "dpmm",
    "training.fusion.train:Fusion": "fusion",
    "training.fusion.space:Space": "fusion.space",
    "training.fusion.space:Projection": "fusion.projection",
    "training.fusion.model:Model": "fusion.stages",
    "training.fusion.families:Classifier": "fusion.classifier",
    "training.fusion.families:Ordered": "fusion.ordered",
    "training.fusion.families:Calibration": "fusion.calibration",
    "training.tp2e.model:ThemeModel": "tp2e",
    "training.tp2e.network:SparseAutoencoder": "tp2e.network",
    "training.ufai.model:WeekModel": "ufai",
    "training.ufai.weeks:Layout": "ufai.shape",
    "training.ufai.network:FittedNetwork": "ufai.member",
    "training.ufai.network:Network": "ufai.network",
    "training.ufai.baselines:FittedBaseline": "ufai.baseline",
    "training.ufai.baselines:LinearSvm": "ufai.svm",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if part := _THEN.get(f"{module.removeprefix('citytide.')}:{name}"):
            return class_of(part)
        return super().find_class(module, "PcaNeighbours" if name == "BlurredNeighbours" else name)


def unpickled(pickled: bytes) -> Model:
    return _Unpickler(io.BytesIO(pickled)).load()


class LoggedModel(PythonModel):
    """What MLflow finds in such a model's own pickle."""

    pickled: bytes

    @cached_property
    def model(self) -> Model:
        return unpickled(self.pickled)

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        return self.model(model_input)
