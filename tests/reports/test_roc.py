import numpy as np
import pytest
from matplotlib.figure import Figure

from conjoin.reports import plot_roc
from tests.support.fusion_data import create_fast_fusion, generate_screen


def test_plot_roc_draws_a_fusion_curve_and_hulls():
    fused = create_fast_fusion().fit(*generate_screen(300))
    ax = plot_roc(fused, ax=Figure().add_subplot())
    *singles, _, curve, hull, _ = (np.trapezoid(line.get_ydata(), line.get_xdata()) for line in ax.lines)
    assert len(singles) == 3
    assert max(singles) < curve < hull
    assert curve == pytest.approx(fused.fusion().chosen.auc)
