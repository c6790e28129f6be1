import sys

import pytest

options = ["-q", "-m", "not slow", "-p", "no:cacheprovider"]
# These expect `long double` to be wider than `double`. scipy waives that for armhf, but knows it
# only by the name armv8l.
options += ["-k", "not (TestDTypes and test_det[g])"]  # -k ignores case, so G too
sys.exit(pytest.main([*options, "--pyargs", "scipy.linalg"]))
