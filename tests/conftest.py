import os

# Two threads exercise the pool on any machine, and keep parallel test workers from crowding.
os.environ.setdefault("STEPWELL_NUM_THREADS", "2")

# The user's cache is not for tests, and tests that break a pass on purpose must not share one.
os.environ["STEPWELL_NO_CACHE"] = "1"
