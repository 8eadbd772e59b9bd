// A module with a `new` of its own, which counts its blocks. A C or Python host loads it.
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {
int alive;
} // namespace

__attribute__((noinline)) void *operator new(std::size_t size) {
    auto *block = static_cast<long *>(std::malloc(size + 2 * sizeof(long)));
    alive++;
    return block + 2;
}

__attribute__((noinline)) void operator delete(void *block) noexcept {
    alive--;
    std::free(static_cast<long *>(block) - 2);
}

__attribute__((noinline)) void operator delete(void *block, std::size_t /*size*/) noexcept {
    operator delete(block);
}

int main() {
    {
        const std::vector<std::vector<long>> rows(10, std::vector<long>(100));
        std::printf("%d alive\n", alive);
    }
    return alive;
}
