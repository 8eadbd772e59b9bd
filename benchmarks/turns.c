/*
 * turns WORK SECONDS: the same brief piece of work again and again in one run under PerFlow, in
 * each of several ways by turns. Neighbouring turns meet the same state of the machine, so the
 * ratio of their times resolves what whole runs cannot. It prints a line of seconds for each round.
 *
 * WORK is lammps, which reads in.melt, ping-pong or recursion. It needs LD_BIND_NOW=1.
 */
#include "kernel_action.h"
#include "timing.h"
#include "works.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum way { PLAIN, PLAIN_AGAIN, EMPTY_HANDLER, PLANTED, PERFLOW, WAYS };
enum { MOST_SLOTS = 4096, PLANTED_US = 10 /* which is 1 % at 1 kHz */ };

/* Where the loader has bound a call to one of the runtime's MPI wrappers. */
static struct slot {
    void **place, *wrapper, *direct;
} slots[MOST_SLOTS];
static int slot_count;

static void note_slot(void **place, const char *name, void *mpi) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    void *direct = strncmp(name + (*name == 'P'), "MPI_", 4) == 0 ? dlsym(mpi, name) : NULL;
    if (direct && *place != direct && slot_count < MOST_SLOTS &&
        mprotect((void *)((uintptr_t)place & -page), page, PROT_READ | PROT_WRITE) == 0)
        slots[slot_count++] = (struct slot){place, *place, direct};
}

static void find_slots(void *mpi) {
    for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next) {
        uintptr_t tags[DT_NUM] = {0};
        for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag < DT_NUM)
                tags[entry->d_tag] = entry->d_un.d_ptr;
        const ElfW(Rela) *calls = (const void *)tags[DT_JMPREL];
        const ElfW(Sym) *symbols = (const void *)tags[DT_SYMTAB];
        for (size_t i = 0; calls && symbols && i < tags[DT_PLTRELSZ] / sizeof *calls; i++)
            note_slot((void **)(object->l_addr + calls[i].r_offset),
                      (const char *)tags[DT_STRTAB] + symbols[ELF64_R_SYM(calls[i].r_info)].st_name,
                      mpi);
    }
}

static volatile long signals;
static volatile double planted_s;

static void count_signal(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    signals++;
}

static void spin(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    const double start = now_s();
    double now = start;
    while (now < start + PLANTED_US / 1e6)
        now = now_s();
    planted_s += PLANTED_US / 1e6;
}

static double turn(enum way way, void (*work)(void), handler_function *own) {
    for (int i = 0; i < slot_count; i++)
        *slots[i].place = way == PERFLOW ? slots[i].wrapper : slots[i].direct;
    swap_handler(way == PERFLOW ? own : way == PLANTED ? spin : count_signal);
    allow_signal(way >= EMPTY_HANDLER);
    work(); /* the change of way leaves the caches cold, and the runtime with chores that are due */
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = now_s();
    work();
    const double spent = now_s() - start;
    allow_signal(false);
    return spent;
}

static void *lammps;
static char *(*lammps_command)(void *, const char *);

/* Its lists of neighbours are made again every 20 steps. */
static void melt(void) {
    lammps_command(lammps, "run 20 pre no post no");
}

static void open_lammps(void *library) {
    void *(*open)(int, const char **, void **) = dlsym(library, "lammps_open_no_mpi");
    void (*read_file)(void *, const char *) = dlsym(library, "lammps_file");
    lammps_command = dlsym(library, "lammps_command");
    lammps = open(5, (const char *[]){"lmp", "-log", "none", "-screen", "none"}, NULL);
    read_file(lammps, "in.melt");
}

static void some_ping_pongs(void) {
    ping_pong(20000);
}

static void some_recursion(void) {
    fibonacci(200, 33);
}

/* All ranks shuffle alike, so that no way always follows the same other. */
static void shuffle(enum way *order, uint64_t *seed) {
    for (unsigned i = WAYS - 1; i > 0; i--) {
        *seed = *seed * 6364136223846793005 + 1442695040888963407;
        const unsigned other = (unsigned)(*seed >> 33) % (i + 1);
        const enum way moved = order[i];
        order[i] = order[other];
        order[other] = moved;
    }
}

static void take_turns(void (*work)(void), double seconds) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    handler_function *own = swap_handler(count_signal);
    enum way order[WAYS] = {PLAIN, PLAIN_AGAIN, EMPTY_HANDLER, PLANTED, PERFLOW};
    uint64_t seed = (uint64_t)time(NULL);
    MPI_Bcast(&seed, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    const double until_s = now_s() + seconds;
    for (int goes_on = own != NULL; goes_on; MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
        double spent[WAYS];
        shuffle(order, &seed);
        for (unsigned i = 0; i < WAYS; i++)
            spent[order[i]] = turn(order[i], work, own);
        if (rank == 0)
            printf("plain %.9f again %.9f empty %.9f planted %.9f runtime %.9f\n", spent[PLAIN],
                   spent[PLAIN_AGAIN], spent[EMPTY_HANDLER], spent[PLANTED], spent[PERFLOW]);
        goes_on = now_s() < until_s;
    }
    swap_handler(own);
    if (rank == 0)
        printf("signals %ld spun %f slots %d\n", signals, planted_s, slot_count);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    void (*work)(void) = strcmp(argv[1], "ping-pong") == 0 ? some_ping_pongs : some_recursion;
    MPI_Init(NULL, NULL);
    if (strcmp(argv[1], "lammps") == 0) {
        void *library = dlopen("liblammps.so.0", RTLD_NOW);
        if (!library)
            return puts(dlerror()), 1;
        open_lammps(library);
        work = melt;
    }
    Dl_info mpi;
    if (!dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_version"), &mpi))
        return 1;
    find_slots(dlopen(mpi.dli_fname, RTLD_NOW | RTLD_NOLOAD));
    take_turns(work, strtod(argv[2], NULL));
    return MPI_Finalize();
}
