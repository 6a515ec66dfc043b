"""The jobs that check and time a tuner's candidates, here so that a device can run them."""
