import sys

import pytest

options = ["-q", "-m", "not slow", "-p", "no:cacheprovider"]
sys.exit(pytest.main([*options, "--pyargs", "scipy.linalg"]))
