"""What the observer's data shows: time asleep or in the kernel, and the shape of a script."""

from perflow.findings import off_user, programs

RULES = (*off_user.RULES, *programs.RULES)
