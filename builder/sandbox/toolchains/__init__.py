"""Native tools that do the work of emulated ones.

Emulated code runs at about a tenth of the speed. A native tool has the lock's version and gives
the same bytes, so it is in the record and not in the lock. Each is probed before its first use.
"""
