import os

# Two threads exercise the pool on any machine, and keep parallel test workers from crowding.
os.environ.setdefault("STEPWELL_NUM_THREADS", "2")
