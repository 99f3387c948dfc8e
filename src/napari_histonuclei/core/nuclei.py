"""The table of nuclei."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def who(by_person: NDArray[np.bool_]) -> pd.Categorical[str]:
    return pd.Categorical.from_codes(by_person * 1, pd.Index(["model", "person"]))
