"""Gives freed memory back to the system."""

import ctypes
import platform


def release() -> None:
    """glibc keeps what a thread has freed for that thread alone, so XLA's would take more."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
