from stepwell.targets.register_tile import RegisterTile, choose_register_tile

__all__ = ["RegisterTile", "choose_register_tile"]
