/* What a seccomp filter would do with a system call, whatever the call's arguments. */
#pragma once

#include <linux/filter.h>
#include <stdint.h>

/* From the best to the worst. */
enum pf_filter_verdict { PF_FILTER_ALLOWS, PF_FILTER_FAILS_IT, PF_FILTER_MAY_KILL };

/* `length` is BPF_MAXINSNS at most. One caller at a time. */
enum pf_filter_verdict pf_filter_judge(const struct sock_filter *filter, unsigned length,
                                       uint32_t number);
