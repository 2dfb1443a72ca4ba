"""The features of a new row: their prior, and its likelihood with them summed out."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class RowPrior:
    """p(z | parameters) of new rows, at each kept draw.

    A row has a context, such as its stratum. It picks one of that context's components, and takes
    each slot independently at the component's odds. A restriction then reweighs by the count::

        p(z) = sum_m exp(log_weights[m]) prod_k Bernoulli(z[k] | expit(log_odds[m, k]))
        p(z) = exp(log_counts[sum(z)]) p(z | sum(z), log_odds)       if restricted

    Attributes
    ----------
    log_odds
        (draw, context, component, slot). They may be infinite, unless there are `log_counts`.
    context
        (row,); by default the first.
    log_weights
        (draw, component), summing to 1; by default there is one component.
    log_counts
        (draw, slot + 1): the law of a row's number of features, which may have gaps of -inf.
        It needs one component.
    """

    log_odds: np.ndarray
    context: np.ndarray | None = None
    log_weights: np.ndarray | None = None
    log_counts: np.ndarray | None = None
