"""The checks of the device `check`, which are compiled into a kernel while it still has tiles."""
