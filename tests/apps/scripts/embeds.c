/* embeds LIBPYTHON CODE loads Python late, and runs the code from a function of its own. */
#include <dlfcn.h>

__attribute__((noinline)) static int run_plugin(void *library, const char *code) {
    void (*start)(void) = (void (*)(void))dlsym(library, "Py_Initialize");
    int (*run)(const char *) = (int (*)(const char *))dlsym(library, "PyRun_SimpleString");
    start();
    return run(code) != 0;
}

int main(int argc, char **argv) {
    void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : 0;
    return library && run_plugin(library, argv[2]) == 0 ? 0 : 1;
}
