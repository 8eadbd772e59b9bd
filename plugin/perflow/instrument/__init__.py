"""`perflow instrument`: plans the patches of a program, which the runtime applies as it loads."""
