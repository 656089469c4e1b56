//! A call on a lock, a condition variable or the like is a use of its memory, and no more of one than POSIX says.

use crate::support::native::{assert_at, library};

const ONE_COPY: &str = "--engine explore --threads 1 --runs 1 --rounds 40";

const C: &str = r#"#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <threads.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static const struct timespec past;
static void nothing(void) {}
/* The object lies past the bytes that `free` poisons, where libc alone would notice nothing. */
#define FREED(name, type, make, call) void test_freed_##name(void) { \
    char *volatile block = calloc(1, 1024); type *it = (type *)(block + 768); make; free(block); call; }
FREED(mutex, pthread_mutex_t, , pthread_mutex_trylock(it))
FREED(mutex_destroy, pthread_mutex_t, , pthread_mutex_destroy(it))
FREED(mutex_in_a_wait, pthread_mutex_t, pthread_mutex_lock(it), pthread_cond_timedwait(&changed, it, &past))
FREED(rwlock, pthread_rwlock_t, , pthread_rwlock_rdlock(it))
FREED(spin_lock, pthread_spinlock_t, pthread_spin_init(it, 0), pthread_spin_lock(it))
FREED(signal, pthread_cond_t, , pthread_cond_signal(it))
FREED(wait, pthread_cond_t, pthread_mutex_lock(&lock), pthread_cond_timedwait(it, &lock, &past))
FREED(post, sem_t, sem_init(it, 0, 0), sem_post(it))
FREED(barrier, pthread_barrier_t, pthread_barrier_init(it, 0, 1), pthread_barrier_wait(it))
FREED(once, pthread_once_t, pthread_once(it, nothing), pthread_once(it, nothing))
FREED(c11_broadcast, cnd_t, cnd_init(it), cnd_broadcast(it))
FREED(c11_destroy, cnd_t, cnd_init(it), cnd_destroy(it))

static pthread_t threads[2];
static void start(void *(*work)(void *), void *it) { for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, it); }
static void join(void) { for (int i = 0; i < 2; i++) pthread_join(threads[i], 0); }
static int is_done, message, owners = 2;

static void *waits(void *it) {
    pthread_mutex_lock(&lock);
    while (!is_done) pthread_cond_wait(it, &lock);
    pthread_mutex_unlock(&lock);
    return 0;
}
void test_frees_after_a_broadcast(void) {
    pthread_cond_t *it = calloc(1, sizeof *it);
    start(waits, it);
    pthread_mutex_lock(&lock), is_done = 1, pthread_cond_broadcast(it), pthread_mutex_unlock(&lock);
    pthread_cond_destroy(it), free(it), join();
}
static void *lets_go(void *it) {
    pthread_mutex_lock(it);
    int is_last = --owners == 0;
    pthread_mutex_unlock(it);
    if (is_last) pthread_mutex_destroy(it), free(it);
    return 0;
}
void test_frees_after_the_last_unlock(void) { start(lets_go, calloc(1, sizeof lock)), join(); }
static void *posts(void *it) { sem_post(it); return 0; }
void test_frees_after_the_last_post(void) {
    sem_t *it = malloc(sizeof *it);
    sem_init(it, 0, 0), start(posts, it), sem_wait(it), sem_wait(it), sem_destroy(it), free(it), join();
}
static void *meets(void *it) {
    if (pthread_barrier_wait(it)) pthread_barrier_destroy(it), free(it);
    assert(message == 1);
    return 0;
}
void test_frees_after_a_barrier(void) {
    pthread_barrier_t *it = malloc(sizeof *it);
    pthread_barrier_init(it, 0, 3), start(meets, it), message = 1, meets(it), join();
}
"#;

const CPP: &str = r#"#include <condition_variable>
#include <thread>
struct Job {
  std::mutex mutex;
  std::condition_variable changed;
  bool is_busy = true;
  void finish() {
    mutex.lock(), is_busy = false, mutex.unlock();
    changed.notify_all();
  }
  ~Job() { std::unique_lock<std::mutex> lock(mutex); while (is_busy) changed.wait(lock); }
};
void test_notifies_too_late() { Job *job = new Job; std::thread worker([job] { job->finish(); }); delete job; worker.join(); }
"#;

#[test]
fn each_call_on_a_freed_object_is_found_and_an_early_free_is_not() {
    let run = library("t.c", C, "").run(ONE_COPY);
    assert_eq!(run.names().len(), 16);
    for name in run.names() {
        if name.starts_with("test_freed_") {
            run.finding(name, "use-after-free");
        } else {
            assert!(run.judges(name, "pass").test(name)["set_aside"][0].is_null(), "{}", run.printed());
        }
    }
}

#[test]
fn a_notification_after_the_unlock_may_come_too_late() {
    let (project, name) = (library("t.cc", CPP, ""), "test_notifies_too_late");
    let run = project.run(ONE_COPY);
    let finding = run.judges(name, "race").never_says("deadlock").finding(name, "use-after-free");
    assert_at(finding, "t.cc", 9);
    run.never_says("data-race");
    project.run(&format!("replay {}", finding["replay"].as_str().unwrap())).exits(1).says("use after free");
}
