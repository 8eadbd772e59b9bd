/*
 * A program may ask whether it has MPI, or one of its newer calls, by a weak reference. The loader
 * answers with our wrapper, even where there is nothing to wrap.
 */
#pragma once

enum pf_family_kind { PF_NO_FAMILY, PF_MPI_FAMILY, PF_OPENMP_FAMILY };

/* The kind of library that a symbol belongs to. */
enum pf_family_kind pf_family_of(const char *name);

/* Gives such references the NULL that they would have had without us. */
void pf_weak_withdraw(void);

/* Unless an MPI is loaded, takes our names for its calls away from dlsym and from later libraries.
 */
void pf_weak_hide_mpi(void);
