"""From VTA instructions to calls of the runtime API."""
