"""Questions to an image, most of them to compare a native tool with the emulated one."""
