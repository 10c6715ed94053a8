"""Telling glibc when to give freed memory back to the system."""

import ctypes
import platform

IS_GLIBC = platform.libc_ver()[0] == "glibc"
M_TOP_PAD, M_MMAP_THRESHOLD = -2, -3  # Options of `mallopt`.
MEGABYTE = 2**20


def release_freed_memory() -> None:
    """Call this after work that has freed many small blocks, which glibc would keep."""
    if IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def reuse_large_blocks() -> None:
    """Keep the memory of one image's feature maps for the next. Only a command may ask this.

    glibc would hand it back each time, and fresh pages are slow to get.
    """
    if IS_GLIBC:
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 * MEGABYTE)
        ctypes.CDLL(None).mallopt(M_TOP_PAD, 64 * MEGABYTE)
