"""x86-64, where a jump takes five bytes and an instruction may have only one."""
