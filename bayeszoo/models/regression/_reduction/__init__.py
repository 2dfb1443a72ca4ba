"""A regression's table that outgrows memory, as a few weighted rows.

`census` reads the table once, and tallies it exactly if its patterns are few. Otherwise `rounds`
takes a `sample` that favours the rows that matter, sets its weights by `calibration` to match the
whole table's `expansion` of the log likelihood, and measures the error that is left.
"""

from bayeszoo.models.regression._reduction.fit import fit_class
from bayeszoo.models.regression._reduction.rounds import reduce_rows

__all__ = ["fit_class", "reduce_rows"]
