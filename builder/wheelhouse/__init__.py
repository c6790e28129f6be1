"""From a user's requirements to built wheels, and to a tested folder that installs offline."""
