//! What the engines know of pthreads and of C++'s standard library.

use crate::support::native::{has_program, has_rust_src};
use crate::support::{Project, Run, assert_holds};

/// Each test guards plain data with one primitive, so an engine that does not know it reports a failure.
const SOUND_C: &str = r#"#include <assert.h>
#include <pthread.h>
#include <semaphore.h>

static void visit(int *inside) {
    assert(++*inside == 1);
    --*inside;
}

int test_mutex(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int inside;
    pthread_mutex_lock(&lock);
    visit(&inside);
    return pthread_mutex_unlock(&lock);
}

int test_condvar(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t freed = PTHREAD_COND_INITIALIZER;
    static int taken, inside;
    pthread_mutex_lock(&lock);
    while (taken) pthread_cond_wait(&freed, &lock);
    taken = 1;
    pthread_mutex_unlock(&lock);
    visit(&inside);
    pthread_mutex_lock(&lock);
    taken = 0;
    pthread_cond_signal(&freed);
    return pthread_mutex_unlock(&lock);
}

int test_rwlock(void) {
    static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    static int inside;
    pthread_rwlock_wrlock(&lock);
    visit(&inside);
    pthread_rwlock_unlock(&lock);
    pthread_rwlock_rdlock(&lock);
    assert(inside == 0);
    return pthread_rwlock_unlock(&lock);
}

static sem_t permit;
__attribute__((constructor)) static void make_permit(void) { sem_init(&permit, 0, 1); }

int test_semaphore(void) {
    static int inside;
    while (sem_wait(&permit) != 0) {}
    visit(&inside);
    return sem_post(&permit);
}

static int starts;
static void start(void) { starts++; }

int test_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return starts != 1;
}

int test_unguarded(void) {
    static int inside;
    visit(&inside);
    return 0;
}
"#;

const SOUND_CPP: &str = r#"#include <future>
#include <thread>

int test_static_guard() {
    static int starts;
    static int first = ++starts;
    return first != 1 || starts != 1;
}

int test_thread() {
    int value = 1;
    std::thread([&] { value++; }).join();
    return value != 2;
}

int test_future() {
    int value = 0;
    std::promise<void> written;
    std::future<void> ready = written.get_future();
    auto writer = std::async(std::launch::async, [&] { value = 1; written.set_value(); return 2; });
    ready.get();
    return value != 1 || writer.get() != 2;
}
"#;

/// `test_unguarded` shows that the engine was watching.
fn only_unguarded_data_races(c_compiler: &str, cpp_compiler: &str, arguments: &str, kind: &str) {
    let project = Project::empty();
    project.write("sound.c", SOUND_C).write("sound.cpp", SOUND_CPP);
    let suite = "sources:\n  - library: { sources: [../sound.c, ../sound.cpp], flags: [-std=gnu11, -std=c++17] }\n";
    project.write("suites/sound.yaml", suite);
    let run = Run::of(project.command(arguments).env("CC", c_compiler).env("CXX", cpp_compiler));
    for name in ["mutex", "condvar", "rwlock", "semaphore", "once", "static_guard", "thread", "future"] {
        let name = format!("test_{name}");
        run.judges(&name, "pass");
        assert_eq!(run.test(&name)["engines"][0]["complete"], true, "{name}\n{}", run.printed());
    }
    let finding = run.judges("test_unguarded", "race").finding("test_unguarded", kind);
    assert_holds(&finding["location"]["file"], "sound.c");
}

const EXPLORE_THREE: &str = "--engine explore --threads 3 --runs 2 --rounds 60";
const TSAN: &str = "--engine tsan --threads 4 --runs 10 --rounds 2";

#[test]
#[ignore = "long"]
fn explore_knows_the_primitives_with_gcc() {
    only_unguarded_data_races("gcc", "g++", EXPLORE_THREE, "panic");
}

#[test]
#[ignore = "long"]
fn explore_knows_the_primitives_with_clang() {
    if has_program("clang++") {
        only_unguarded_data_races("clang", "clang++", EXPLORE_THREE, "panic");
    }
}

#[test]
#[ignore = "long"]
fn tsan_knows_the_primitives_with_gcc() {
    if has_rust_src() {
        only_unguarded_data_races("gcc", "g++", TSAN, "data-race");
    }
}

#[test]
#[ignore = "long"]
fn tsan_knows_the_primitives_with_clang() {
    if has_program("clang++") && has_rust_src() {
        only_unguarded_data_races("clang", "clang++", TSAN, "data-race");
    }
}
