#include <atomic>
#include <condition_variable>
#include <mutex>
#include <pthread.h>
#include <thread>

struct Gate {
    std::mutex lock;
    std::condition_variable opened;
    pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
    bool is_open = false;
    int data = 0, entries = 0;
    std::atomic<int> count{0};
    std::atomic<bool> ready{false};
};

static void wait(Gate &gate) {
    std::unique_lock<std::mutex> held(gate.lock); // open-lock caught
    while (!gate.is_open) gate.opened.wait(held);
}
static void open_up(Gate &gate) {
    { std::lock_guard<std::mutex> held(gate.lock); gate.is_open = true; } // open-lock caught
    gate.opened.notify_all(); // lost-wake caught
}
static void add(Gate &gate) { gate.count.fetch_add(1); } // split caught, relaxed missed
static void enter(Gate &gate) {
    pthread_rwlock_wrlock(&gate.table); // open-lock caught
    gate.entries++;
    pthread_rwlock_unlock(&gate.table);
}
static void publish(Gate &gate) {
    gate.data = 1;
    gate.ready.store(true, std::memory_order_release); // relaxed caught
}
static int look(Gate &gate) { return gate.ready.load(std::memory_order_acquire) ? gate.data : 1; } // relaxed caught

extern "C" int test_opens() { Gate gate; std::thread other(wait, std::ref(gate)); open_up(gate); other.join(); return 0; }
extern "C" int test_adds() { Gate gate; std::thread other(add, std::ref(gate)); add(gate); other.join(); return gate.count != 2; }
extern "C" int test_enters() { Gate gate; std::thread other(enter, std::ref(gate)); enter(gate); other.join(); return 0; }
extern "C" int test_publishes() { Gate gate; std::thread other(publish, std::ref(gate)); int seen = look(gate); other.join(); return seen != 1; }
