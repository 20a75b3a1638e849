import numpy as np
import pytest

from riciannet.noise.description import even_out


@pytest.mark.parametrize("spread, kept", [(0.05, 0), (0.3, 1)])
def test_only_a_map_within_its_errors_is_evened_out(spread, kept):
    logs = np.linspace(-spread, spread, 64).reshape(4, 4, 4)
    np.testing.assert_allclose(even_out(7 * np.exp(logs)), 7 * np.exp(kept * logs))
