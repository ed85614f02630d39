from . import features as features
from .errors import InputError as InputError
from .io.saved import load as load
from .result import Result as Result
from .spectrum import Spectrum as Spectrum
