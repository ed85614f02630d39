"""The look-elsewhere effect of many spectra."""

import math

from bumpscope.toys.significance import Significance

#: Up to this p-value over all spectra, it holds whatever events they share.
ASSURED_P = 0.1


def over_all(own: Significance, spectra: int) -> Significance:
    """The probability that any of so many spectra has a p-value as small as `own`.

    Bonferroni's N p holds for any dependence, and Šidák's 1 − (1 − p)^N is exact for independent
    spectra. The first is used up to `ASSURED_P`, where it is at most 5% above the second.
    """
    log_p, slope = own.log_p + math.log(spectra), float(spectra)
    if log_p > math.log(ASSURED_P):
        log_p = math.log(max(1 - (1 - own.p) ** spectra, ASSURED_P))
        slope *= (1 - own.p) ** (spectra - 1)
    return own.with_log_p(log_p, error=own.error * slope)
