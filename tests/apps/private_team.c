/* A library that brings its own copy of libgomp, as Python's wheels do. */
int omp_get_thread_num(void);

int members(void) {
    int seen = 0;
#pragma omp parallel num_threads(3) reduction(| : seen)
    {
#pragma omp barrier
        seen |= 1 << omp_get_thread_num();
    }
    return seen;
}
