// Without instrumentation, gcc makes this lock of calls into libgcc. They order the threads unseen, which is no data race.
#include <pthread.h>
#include <sched.h>

static int lock, count;

__attribute__((no_sanitize_thread)) static int swap_in(int value) {
  return __atomic_exchange_n(&lock, value, __ATOMIC_ACQ_REL);
}

static void *add_one(void *) {
  while (swap_in(1)) sched_yield();
  count++;
  swap_in(0);
  return nullptr;
}

int main() {
  pthread_t other;
  pthread_create(&other, nullptr, add_one, nullptr);
  add_one(nullptr);
  pthread_join(other, nullptr);
  return count != 2;
}
