import sys

import numpy
import pytest

assert numpy.show_config("dicts")["Build Dependencies"]["lapack"]["found"]
options = ["-q", "-m", "not slow", "-p", "no:cacheprovider"]
sys.exit(pytest.main([*options, "--pyargs", "numpy.linalg", "numpy.fft"]))
