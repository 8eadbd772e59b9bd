#include "grammar/spec.h"

#include <stdlib.h>
#include <string.h>

/* A SPEC, and after any line break, the value of PERFLOW_SAMPLING_FREQ. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    char *frequency = strchr(text, '\n');
    if (frequency)
        *frequency++ = '\0';
    struct pf_spec spec;
    char error[PF_MESSAGE_MAX];
    if (pf_spec_parse(text, frequency, "--perflow=", &spec, error)
            ? spec.hz - 1 >= PF_MAX_HZ || spec.event_count - 1 >= PF_MAX_EVENTS
            : strlen(error) == 0)
        abort();
    free(text);
    return 0;
}
