#include "grammar/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int fd = memfd_create("perflow.conf", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    static struct pf_config config;
    char error[PF_MESSAGE_MAX];
    if (!pf_config_load(path, &config, error)) {
        if (!strstr(error, path))
            abort();
    } else if (config.mode > PF_MODE_AUTO || config.auto_percent > 100 || config.spool[0] != '/') {
        abort();
    } else {
        pf_is_listed_program(config.python, config.exclude_programs);
        pf_remove_own_preloads(config.keep_environment);
    }
    close(fd);
    return 0;
}
