# Checks the configuration, and finds the work.

import sys

from snakemake.exceptions import WorkflowError

from perflow import PerFlowError
from perflow.workflow.plan import plan_pass

try:
    PLAN = plan_pass(config, is_main_process=workflow.is_main_process)
except PerFlowError as error:
    raise WorkflowError(str(error)) from None

WORK = PLAN.settings.work
PUBLISHED = expand(f"{WORK}/published/{{batch}}.txt", batch=PLAN.batches)
PYTHON = sys.executable


def due(*maintenance):
    return [f"{WORK}/{name}.txt" for name in maintenance if name in PLAN.maintenance]


def growing(amount):
    """A resource that doubles each time that a job is tried again."""
    return lambda wildcards, attempt: amount * 2 ** (attempt - 1)
