"""Giving freed memory back to the system, which glibc does not do by itself."""

import ctypes
import platform


def release_freed_memory() -> None:
    """Call this after work that has freed many small blocks."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
