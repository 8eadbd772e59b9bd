/* A program that is a set of named cases. Its first argument chooses one. */
#pragma once

#include "spin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) require(condition, #condition)

static inline void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "failed: %s\n", what);
        exit(99);
    }
}

struct test_case {
    const char *name;
    void (*run)(char **arguments);
};

#define CASE(name) {#name, name}
#define MAIN(...)                                                                                  \
    int main(int argc, char **argv) {                                                              \
        static const struct test_case cases[] = {__VA_ARGS__};                                     \
        for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++) {                    \
            if (strcmp(argv[1], cases[i].name) == 0) {                                             \
                cases[i].run(argv + 2);                                                            \
                return 0;                                                                          \
            }                                                                                      \
        }                                                                                          \
        return 98;                                                                                 \
    }
