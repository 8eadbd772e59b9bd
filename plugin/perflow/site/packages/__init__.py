"""`perflow site package`: deb and rpm packages that bring their own Python."""
