/*
 * A thread at a barrier runs tasks, which is work. libgomp copies a task's data and reads parts of
 * it, so nothing can be added there: each task function gets a stand-in of its own.
 */
#pragma once

#include <stdint.h>

/* A function that calls pf_task_run with this one; or this one itself, once none is left. */
uintptr_t pf_task_thunk(uintptr_t function);

void pf_task_run(void (*function)(void *), void *data);
