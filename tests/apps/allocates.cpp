// Each kind of new, and one that fails.
#include "perflow.h"

#include <new>
#include <vector>

struct alignas(256) Wide {
    char bytes[512];
};

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): the leaks are what is tested
template <typename T> static T *used(T *block) {
    __asm__ volatile("" : : "r"(block) : "memory");
    return block;
}

extern "C" __attribute__((noinline)) void leaks() {
    used(new int[25]);
    used(new (std::nothrow) char[200]);
    used(new Wide);
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

extern "C" __attribute__((noinline)) void tidy() {
    PERFLOW_REGION("tidy");
    std::vector<double> values(1000);
    used(values.data());
    delete used(new Wide);
}

int main(int count, char **) {
    leaks();
    tidy();
    try {
        delete[] used(new char[static_cast<size_t>(count) << 60]);
    } catch (const std::bad_alloc &) {
        return 0;
    }
    return 1;
}
