/*
 * A program may ask whether it has MPI or OpenMP, or one of their newer calls, by a weak reference
 * or with dlsym. The loader would answer with our wrapper, even where there is nothing to wrap.
 */
#pragma once

#include <stdbool.h>

enum pf_family_kind { PF_NO_FAMILY, PF_MPI_FAMILY, PF_OPENMP_FAMILY };

/* The kind of library that a symbol belongs to. */
enum pf_family_kind pf_family_of(const char *name);

/* Gives the weak references that are already bound the NULL that they would have had without us. */
void pf_clear_weak_references(void);

enum pf_mpi_use {
    PF_MPI_UNRECORDED, /* callers are bound straight to the library */
    PF_MPI_IF_LINKED,
    PF_MPI_EXPECTED, /* a later library gets the wrapper of a function that has come with it */
};

/* Takes the wrappers that have nothing to do away from dlsym and from later libraries. */
void pf_hide_unused_wrappers(enum pf_mpi_use use);
