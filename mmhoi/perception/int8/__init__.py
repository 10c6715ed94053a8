"""The default model's two networks in int8, on an x86 CPU, with scales that were measured once."""
