//! A failure that lies wholly inside the allocator or libstdc++ is set aside. One that a caller brings about is not.

use crate::support::native::{assert_at, library};
use crate::support::{Project, Run, assert_holds};

const USES_OF_LIBSTDCXX: &str = r#"#include <atomic>
#include <cassert>
#include <future>
#include <locale>
#include <memory>
#include <semaphore>
#include <vector>
template <class F> void twice(F f) { std::thread a(f), b(f); a.join(), b.join(); }
void test_narrows() { twice([] { std::use_facet<std::ctype<char>>(std::locale::classic()).narrow('a', 0); }); }
void test_swaps() {
  std::atomic<std::shared_ptr<int>> shared;
  std::thread a([&] { shared.load(); }), b([&] { shared.store(std::make_shared<int>(2)); });
  a.join(), b.join();
}
void test_takes_turns() {
  std::counting_semaphore<4> slots(0);
  std::thread a([&] { slots.acquire(); }), b([&] { slots.acquire(); }), c([&] { slots.release(), slots.release(); });
  a.join(), b.join(), c.join();
}
void test_waits_for_an_exit() {
  std::promise<int> promise;
  int late = 0;
  auto future = promise.get_future();
  std::thread a([&late, own = std::move(promise)]() mutable { own.set_value_at_thread_exit(1), late = 1; });
  assert(future.get() == 1 && late == 1);
  future = {};
  a.join();
}
void test_wrongly_pushes() { std::vector<int> numbers; numbers.reserve(2); twice([&] { numbers.push_back(1); }); }
void test_wrongly_writes() { std::atomic<std::shared_ptr<int>> shared(std::make_shared<int>()); twice([&] { ++*shared.load(); }); }
void test_wrongly_waits() { std::counting_semaphore<4> slots(1); twice([&] { slots.acquire(); }); }
void test_exchanges() {
  std::atomic<std::shared_ptr<int>> shared(std::make_shared<int>());
  twice([&] { auto expected = shared.load(); shared.compare_exchange_strong(expected, std::make_shared<int>()); });
}
void test_wrongly_expects() {
  std::shared_ptr<int> expected;
  twice([&] { std::atomic<std::shared_ptr<int>> own(std::make_shared<int>()); own.compare_exchange_strong(expected, {}); });
}
static auto &characters() { return std::use_facet<std::ctype<char>>(std::locale::classic()); }
static char text[40], buffer[40];
static volatile int length = 40;
void test_wrongly_widens() { characters().widen('a'); twice([] { characters().widen(text, text + length, buffer); }); }
static void narrow() { characters().narrow(text, text + length, '?', buffer); }
void test_wrongly_narrows() { narrow(), twice(narrow); }
"#;

#[track_caller]
fn assert_set_aside(run: &Run, name: &str, evidence: &str) {
    let set_aside = &run.judges(name, "pass").test(name)["set_aside"][0];
    assert_eq!(set_aside["rule"], "internals", "{}", run.printed());
    assert_holds(&set_aside["evidence"], evidence);
}

#[test]
#[ignore = "long"]
fn only_what_libstdcxx_promises_to_keep_safe_is_its_own() {
    let run = library("t.cc", USES_OF_LIBSTDCXX, "flags: [-std=c++20]")
        .run("--engine explore --threads 1 --runs 1 --rounds 150");
    // A later libstdc++ may have mended any of these.
    for name in ["test_narrows", "test_swaps", "test_exchanges", "test_takes_turns"] {
        if run.judges(name, "pass").test(name)["set_aside"][0].is_object() {
            assert_set_aside(&run, name, "libstdc++");
        }
    }
    assert!(run.judges("test_waits_for_an_exit", "pass").test("test_waits_for_an_exit")["set_aside"][0].is_null());
    assert_at(run.finding("test_wrongly_pushes", "data-race"), "t.cc", 29);
    assert_at(run.finding("test_wrongly_writes", "data-race"), "t.cc", 30);
    run.finding("test_wrongly_waits", "deadlock");
    // Only the library's code touches this memory, but it is the caller's.
    for name in ["expects", "widens", "narrows"].map(|name| format!("test_wrongly_{name}")) {
        run.finding(&name, "data-race");
    }
}

const ALLOCATOR: &str = "use std::alloc::{GlobalAlloc, Layout, System};
pub static mut BLOCKS: usize = 0;
pub struct Counting;
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BLOCKS += 1;
        System.alloc(layout)
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout)
    }
}
";

#[test]
fn a_race_inside_another_packages_allocator_is_its_own() {
    let tests = "#[global_allocator]\nstatic ALLOCATOR: heap::Counting = heap::Counting;\n\
        #[test]\nfn allocates() { std::hint::black_box(Box::new(1)); }\n\
        #[test]\nfn reads_its_count() { allocates(); std::hint::black_box(unsafe { heap::BLOCKS }); }\n";
    let arguments = "--engine explore --threads 2 --runs 1 --rounds 10";
    let project = Project::with_lib(tests);
    project.append("Cargo.toml", "exclude = [\"vendor\"]\n[dependencies]\nheap = { path = \"vendor/heap\" }\n");
    project.write("vendor/heap/Cargo.toml", "[package]\nname = \"heap\"\nedition = \"2021\"\n");
    let run = project.write("vendor/heap/src/lib.rs", ALLOCATOR).run(arguments);
    assert_set_aside(&run, "allocates", "allocator");
    run.judges("reads_its_count", "race");

    project.write("src/lib.rs", format!("#[path = \"own.rs\"]\nmod heap;\n{tests}")).write("src/own.rs", ALLOCATOR);
    project.run(&format!("{arguments} allocates")).judges("allocates", "race");
}
