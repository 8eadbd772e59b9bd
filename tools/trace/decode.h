/* What each record means. The tools see only plain ones: instructions and accesses, with a size. */
#pragma once

#include "trace/analysis.h"

/* Takes the plain records at the start. Returns how many, or -1 without memory. */
ptrdiff_t pf_take(struct pf_worker *worker, struct pf_input *input, const struct pf_record *records,
                  size_t count);
/* Takes the record at which pf_take stopped. */
enum pf_outcome pf_take_special(struct pf_worker *worker, struct pf_input *input,
                                struct pf_record record);
/* Fails the analysis at the thread's next record. */
enum pf_outcome pf_refuse(struct pf_worker *worker, const struct pf_input *input,
                          enum pf_fault fault, uint64_t value);
