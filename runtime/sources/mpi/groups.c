/*
 * No MPI call is made under the lock: a callback of the program's may hold MPI's own and want ours.
 */
#include "sources/mpi/groups.h"

#include "base/pool.h"
#include "sources/mpi/source.h"
#include "spool/spool.h"

enum { BUCKET_BITS = 10, BIAS = 16, FEW = sizeof pf_world.few_worlds / sizeof(int32_t) };

struct pf_group pf_world;

static struct pf_group *buckets[1 << BUCKET_BITS];
static struct pf_pool pool;
static bool locked;

bool pf_groups_begin(void) {
    const struct pf_process *process = pf_spool_process();
    pf_world = (struct pf_group){
        .handle = pf_mpi.abi.world,
        .is_described = true,
        .is_world = true,
        .holders = 1,
        .rank = process->world_rank,
        .size = process->world_size,
        .peers = process->world_size,
        .channel = 1,
    };
    return !pf_mpi.ask.group_of[PF_COMMUNICATOR](pf_world.handle, &pf_world.peer_group);
}

static struct pf_group **link_to(enum pf_group_kind kind, pf_word handle) {
    struct pf_group **link = &buckets[pf_mix(handle) >> (64 - BUCKET_BITS)];
    while (*link && ((*link)->handle != handle || (*link)->kind != kind))
        link = &(*link)->next;
    return link;
}

static struct pf_group *find_or_add(enum pf_group_kind kind, pf_word handle) {
    pf_mpi_lock(&locked);
    struct pf_group **link = link_to(kind, handle);
    struct pf_group *group = *link ? *link : pf_pool_take(&pool, sizeof *group);
    if (group && !*link) {
        *group = (struct pf_group){.handle = handle, .kind = kind, .holders = 1, .neighbours = -1};
        *link = group;
    }
    PF_UNLOCK(locked);
    return group;
}

static int world_rank(pf_word members, int rank) {
    int found = PF_UNDEFINED;
    pf_mpi.ask.group_translate_ranks(members, 1, &rank, pf_world.peer_group, &found);
    return found < 0 ? PF_MPI_FOREIGN : found;
}

static uint64_t fold(uint64_t hash, uint64_t value) {
    hash = pf_mix(hash ^ value);
    return hash ^ hash >> 29;
}

static void discard(struct pf_group *group) {
    if (group->peer_group && PF_LOAD(pf_mpi.is_ready))
        pf_mpi.ask.group_free(&group->peer_group);
    if (group->worlds)
        pf_release(group->worlds, (size_t)group->peers * sizeof *group->worlds);
}

static bool describe(struct pf_group *group) {
    const struct pf_mpi_queries *ask = &pf_mpi.ask;
    struct pf_group found = {0};
    int is_inter = 0;
    if (ask->group_of[group->kind](group->handle, &found.peer_group))
        return false;
    ask->group_rank(found.peer_group, &found.rank);
    ask->group_size(found.peer_group, &found.size);
    /* The pieces of one split differ in their first members. Both sides must get the same sum. */
    int leaders = pf_mpi_recording.waits ? world_rank(found.peer_group, 0) : 0;
    if (group->kind == PF_COMMUNICATOR && !ask->comm_test_inter(group->handle, &is_inter) &&
        is_inter) {
        ask->group_free(&found.peer_group);
        if (ask->comm_remote_group(group->handle, &found.peer_group))
            return false;
        int remote = pf_mpi_recording.waits ? world_rank(found.peer_group, 0) : 0;
        leaders = remote < leaders ? remote : leaders;
    }
    ask->group_size(found.peer_group, &found.peers);
    if (found.peers > FEW && !group->is_world)
        found.worlds = pf_allocate((size_t)found.peers * sizeof *found.worlds);

    pf_mpi_lock(&locked);
    bool is_first = !group->is_described;
    if (is_first) {
        group->is_inter = is_inter;
        group->rank = found.rank;
        group->size = found.size;
        group->peers = found.peers;
        group->peer_group = found.peer_group;
        group->worlds = found.worlds;
        group->channel = fold(group->channel, (uint64_t)leaders + BIAS);
        PF_STORE(group->is_described, true);
    }
    PF_UNLOCK(locked);
    if (!is_first)
        discard(&found);
    return true;
}

struct pf_group *pf_group_look_up(enum pf_group_kind kind, pf_word handle) {
    struct pf_group *group = pf_mpi_is_group(kind, handle) ? find_or_add(kind, handle) : NULL;
    return group && (PF_LOAD(group->is_described) || describe(group)) ? group : NULL;
}

int pf_group_translate(struct pf_group *group, int rank) {
    int32_t *worlds = group->peers <= FEW ? group->few_worlds : group->worlds;
    int32_t known = worlds ? PF_LOAD(worlds[rank]) : 0;
    if (!known) {
        known = world_rank(group->peer_group, rank) + BIAS;
        if (worlds)
            PF_STORE(worlds[rank], known);
    }
    return known - BIAS;
}

void pf_group_hold(struct pf_group *group) {
    if (group != &pf_world)
        PF_ADD(group->holders, 1);
}

void pf_group_release(struct pf_group *group) {
    if (group == &pf_world || PF_ADD(group->holders, -1U) != 1)
        return;
    discard(group);
    pf_mpi_lock(&locked);
    pf_pool_return(&pool, group);
    PF_UNLOCK(locked);
}

static pf_word handle_in(enum pf_group_kind kind, pf_word place) {
    return kind == PF_FILE ? *(const pf_word *)place : pf_handle_at(place, 0);
}

void pf_group_forget(enum pf_group_kind kind, pf_word place) {
    if (!place)
        return;
    pf_mpi_lock(&locked);
    struct pf_group **link = link_to(kind, handle_in(kind, place));
    struct pf_group *group = *link;
    if (group)
        *link = group->next;
    PF_UNLOCK(locked);
    if (group)
        pf_group_release(group);
}

void pf_group_created(enum pf_group_kind kind, pf_word place, uint64_t channel, bool is_world) {
    if (!pf_mpi_is_group(kind, handle_in(kind, place)))
        return;
    pf_group_forget(kind, place); /* one with this handle may have been freed out of our sight */
    struct pf_group *group = find_or_add(kind, handle_in(kind, place));
    if (group) {
        group->channel = fold(channel, kind + 1);
        group->is_world = is_world;
    }
}

static uint64_t hash_members(pf_word members, int size) {
    uint64_t hash = 0;
    for (int rank = 0; rank < size; rank++)
        hash = fold(hash, (uint64_t)world_rank(members, rank) + BIAS);
    return hash;
}

/* The same members make their communicators in the same order. */
static uint32_t times_seen(uint64_t members) {
    static struct {
        uint64_t members;
        uint32_t count;
    } seen[256];
    uint32_t count = 0;
    pf_mpi_lock(&locked);
    for (unsigned i = 0; i < sizeof seen / sizeof *seen && !count; i++) {
        if (!seen[i].count || seen[i].members == members) {
            seen[i].members = members;
            count = ++seen[i].count;
        }
    }
    PF_UNLOCK(locked);
    return count;
}

void pf_group_created_alone(pf_word place) {
    pf_group_forget(PF_COMMUNICATOR, place);
    struct pf_group *group =
        pf_mpi_recording.waits ? pf_group_of(PF_COMMUNICATOR, pf_handle_at(place, 0)) : NULL;
    if (!group)
        return;
    uint64_t members = hash_members(group->peer_group, group->peers);
    pf_word local = 0;
    if (group->is_inter && !pf_mpi.ask.group_of[PF_COMMUNICATOR](group->handle, &local)) {
        members += hash_members(local, group->size);
        pf_mpi.ask.group_free(&local);
    }
    group->channel = fold(members, times_seen(members));
}

void pf_group_find_neighbours(struct pf_group *group) {
    const struct pf_mpi_queries *ask = &pf_mpi.ask;
    int topology = PF_UNDEFINED, count = 0, unused;
    if (group->neighbours >= 0 || ask->topo_test(group->handle, &topology))
        return;
    if (topology == pf_mpi.abi.cartesian) {
        ask->cartdim_get(group->handle, &count);
        for (int dimension = 0; dimension < count && dimension < 32; dimension++) {
            int sides[2] = {0};
            ask->cart_shift(group->handle, dimension, 1, &sides[0], &sides[1]);
            for (int side = 0; side < 2; side++)
                group->absent |= (uint64_t)(sides[side] == pf_mpi.abi.proc_null)
                                 << (2 * dimension + side);
        }
        count *= 2;
    } else if (topology == pf_mpi.abi.graph) {
        ask->graph_neighbors_count(group->handle, group->rank, &count);
    } else if (topology != PF_UNDEFINED) {
        ask->dist_graph_neighbors_count(group->handle, &unused, &count, &unused);
    }
    group->neighbours = count;
}

void pf_groups_end(void) {
    for (unsigned i = 0; i < sizeof buckets / sizeof(void *); i++) {
        for (struct pf_group *group; (group = buckets[i]);) {
            buckets[i] = group->next;
            pf_group_release(group);
        }
    }
    discard(&pf_world);
}
