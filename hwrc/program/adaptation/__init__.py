"""Learning on the device: integer update rules that Python and the C export compute alike."""

from hwrc.program.adaptation.drift import DriftRule
from hwrc.program.adaptation.normal import NormalRule
from hwrc.program.adaptation.prototypes import PrototypeRule

__all__ = ["DriftRule", "NormalRule", "PrototypeRule"]
