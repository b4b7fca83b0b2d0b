"""Type aliases for the NumPy arrays that all packages exchange."""

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.intp]
type Int64Array = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]
