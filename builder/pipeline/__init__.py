"""Job to Outcome: plan, run, diagnose, repair."""
