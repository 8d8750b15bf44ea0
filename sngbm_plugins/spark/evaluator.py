"""Judge the whole distribution in CrossValidator and TrainValidationSplit."""

from pyspark.ml.evaluation import Evaluator
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasWeightCol
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from .columns import number
from .persistence import Persistent


class NLLEvaluator(Evaluator, HasWeightCol, Persistent):
    """The mean negative log-likelihood, from the column that the estimator's `nll_col` adds.

    Parameters
    ----------
    nll_col : str, default "nll"
        The column of each row's NLL.
    weight_col : str, optional
        The column of the rows' weights.
    """

    nll_col: Param[str] = Param(Params._dummy(), "nll_col", "The column of each row's NLL.")

    def __init__(self, *, nll_col: str = "nll", weight_col: str | None = None) -> None:
        super().__init__()
        self._set(nll_col=nll_col, weightCol=weight_col or "")

    def isLargerBetter(self) -> bool:
        """Tell Spark's searches that a lower NLL is better.

        Returns
        -------
        bool
            False.
        """
        return False

    def _evaluate(self, dataset: DataFrame) -> float:
        name, weight_col = self.getOrDefault(self.nll_col), self.getWeightCol()
        if name not in dataset.columns:
            raise ValueError(
                f"There is no column {name!r}. Give SparkSNGBMRegressor nll_col={name!r}, and "
                "evaluate rows that have their label."
            )
        nll = number(dataset, name)
        weight = number(dataset, weight_col) if weight_col else F.lit(1.0)
        sums = F.sum(nll * weight), F.sum(weight), F.count(F.when(nll.isNull() | F.isnan(nll), 1))
        total, mass, unlabelled = dataset.where(weight > 0).select(*sums).collect()[0]
        if unlabelled or not mass:
            raise ValueError(
                f"No NLL to report: {unlabelled} row(s) lack a label, or none has weight."
            )
        return float(total / mass)
