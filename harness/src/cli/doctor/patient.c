#include <stdatomic.h>
#include <unistd.h>

static atomic_int last;

int test_for_threads_buggy(void) {
    int before = atomic_load(&last);
    usleep(2000);
    return atomic_exchange(&last, before + 1) != before;
}

int test_for_threads_fixed(void) {
    int before = atomic_fetch_add(&last, 1);
    return atomic_load(&last) <= before;
}
