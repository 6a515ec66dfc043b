"""Tests that need PyTorch and TensorFlow, which `make frameworks` installs."""
