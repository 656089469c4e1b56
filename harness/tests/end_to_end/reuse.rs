//! A round does the same in a reused process, on fibers, as in a process of its own, on real threads.

use crate::support::{Project, Run, assert_holds};

const ONE_COPY: &str = "--engine explore --threads 1 --runs 1 --rounds 30 --verbose";
const REFUSED: &str = "its rounds get a process each";

const SYSTEM: &str = r#"
#![allow(dead_code)]
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
extern "C" {
    fn gettid() -> i32;
    fn syscall(number: i64, ...) -> i64;
    fn prctl(option: i32, ...) -> i32;
    fn mmap(start: usize, length: usize, access: i32, flags: i32, file: i32, offset: i64) -> *mut u8;
    fn mprotect(start: usize, length: usize, access: i32) -> i32;
    fn fesetround(mode: i32) -> i32;
    fn fegetround() -> i32;
    fn pthread_sigmask(how: i32, new: *const [u64; 16], old: *mut [u64; 16]) -> i32;
    fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
}

/// True in a schedule with a preemption at the right place, which the first rounds do not have.
fn loses_an_update() -> bool {
    let counter = AtomicU32::new(0);
    let add = || (0..2).for_each(|_| counter.store(counter.load(SeqCst) + 1, SeqCst));
    thread::scope(|scope| { scope.spawn(add); add() });
    counter.into_inner() == 2
}
"#;

fn lines_of<'a>(run: &'a Run, name: &str) -> impl Iterator<Item = &'a str> {
    let span = format!("/{name}}}");
    run.stderr.lines().filter(move |line| line.contains(&span))
}

fn was_refused(run: &Run, name: &str) -> bool {
    lines_of(run, name).any(|line| line.contains(REFUSED))
}

fn replay(project: &Project, finding: &serde_json::Value) -> Run {
    project.run(&format!("replay {}", finding["replay"].as_str().unwrap().rsplit(' ').next().unwrap()))
}

#[track_caller]
fn assert_passes(run: &Run, name: &str, is_refused: bool) {
    assert_eq!(run.judges(name, "pass").test(name)["set_aside"].as_array().map_or(0, Vec::len), 0, "{}", run.printed());
    assert_eq!(was_refused(run, name), is_refused, "{name}\n{}", run.printed());
}

const LEAVES_A_MESS: &str = r#"
static ROUNDS: AtomicU32 = AtomicU32::new(0);
static mut FAR: [u8; 1 << 20] = [0; 1 << 20];
static mut FROM_THE_FILE: [u8; 1 << 16] = [7; 1 << 16];

fn leave_a_mess() {
    use std::os::fd::AsRawFd;
    assert_eq!(ROUNDS.fetch_add(1, SeqCst), 0);
    // Each round writes to other pages, so some are first written long after the snapshot was taken.
    let place = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), loses_an_update()) as usize;
    for page in 0..16 {
        assert_eq!(unsafe { (FAR[page << 16], FROM_THE_FILE[page << 12]) }, (0, 7));
    }
    unsafe { (FAR[(place % 16) << 16], FROM_THE_FILE[(place % 16) << 12]) = (1, 0) };
    assert!(std::env::var_os("MESS").is_none() && std::env::var("CARGO_PKG_NAME").unwrap() == "subject");
    std::env::set_var("MESS", "1");
    std::env::set_var("CARGO_PKG_NAME", "changed");
    (0..10).for_each(|_| assert!(Box::leak(Box::new(std::io::pipe().unwrap())).1.as_raw_fd() < 40));
    thread::spawn(|| loop { thread::park() });
    let zeroes = Vec::leak(vec![0u8; 3 << 20]);
    assert_eq!(std::mem::replace(&mut zeroes[2 << 20], 1), 0);
    let mapping = unsafe { mmap(0x1234_0000_0000, 4096, 3, 0x22, -1, 0) };
    assert_eq!((mapping as usize, unsafe { mapping.replace(1) }), (0x1234_0000_0000, 0));
}

#[test] fn in_memory() { leave_a_mess() }
#[test] fn in_many_threads() {
    assert_eq!(ROUNDS.fetch_add(1, SeqCst), 0);
    let size = |number: usize| (64 << 10) << (number % 3);
    (0..280).for_each(|number| drop(thread::Builder::new().stack_size(size(number)).spawn(thread::park)));
}
#[test] fn in_a_file() {
    leave_a_mess();
    std::fs::File::create_new(std::env::temp_dir().join("mess")).unwrap();
}
#[test] fn in_the_process() {
    leave_a_mess();
    assert_ne!(std::env::current_dir().unwrap().to_str(), Some("/"));
    std::env::set_current_dir("/").unwrap();
}
#[test] fn in_a_mapping_of_the_program() {
    leave_a_mess();
    assert_eq!(unsafe { mprotect(&raw const FAR as usize + 4096 & !4095, 1 << 19, 1) }, 0);
}
"#;

#[test]
fn nothing_of_a_round_shows_in_the_next() {
    let run = Project::with_lib(&format!("{SYSTEM}{LEAVES_A_MESS}")).run(&format!("{ONE_COPY} --jobs 1"));
    ["in_memory", "in_many_threads"].iter().for_each(|name| assert_passes(&run, name, false));
    ["in_a_file", "in_the_process", "in_a_mapping_of_the_program"]
        .iter()
        .for_each(|name| assert_passes(&run, name, true));
}

const THREADS: &str = r#"
#[test] fn thread_locals() {
    struct Counts(Arc<AtomicU32>);
    impl Drop for Counts { fn drop(&mut self) { thread::yield_now(); self.0.fetch_add(1, SeqCst); } }
    thread_local!(static OWN: std::cell::OnceCell<(u32, Counts)> = Default::default());
    let drops = Arc::new(AtomicU32::new(0));
    let start = |number| { let drops = drops.clone(); thread::spawn(move || {
        OWN.with(|own| assert!(own.set((number, Counts(drops))).is_ok()));
        thread::yield_now();
        OWN.with(|own| assert_eq!(own.get().unwrap().0, number));
    }) };
    [1, 2, 3].map(start).into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(drops.load(SeqCst), 3);
}
#[test] fn unwinding() {
    struct Yields;
    impl Drop for Yields { fn drop(&mut self) { thread::yield_now(); assert!(thread::panicking()) } }
    let start = |number: u32| thread::spawn(move || { let _yields = Yields; std::panic::resume_unwind(Box::new(number)) });
    for (thread, number) in [1, 2].map(start).into_iter().zip(1u32..) {
        assert!(!thread::panicking());
        assert_eq!(thread.join().map(|()| ()).unwrap_err().downcast_ref(), Some(&number));
    }
}
#[test] fn names_and_ids() {
    fn identity() -> ([u8; 16], i32) {
        let mut name = [0u8; 16];
        thread::yield_now();
        unsafe { prctl(16, &mut name); assert_eq!(syscall(186), gettid().into()); (name, gettid()) }
    }
    let named = thread::Builder::new().name("named".into()).spawn(identity).unwrap();
    let (unnamed, own) = (thread::spawn(identity), identity());
    let (named, unnamed) = (named.join().unwrap(), unnamed.join().unwrap());
    assert!(named.0.starts_with(b"named\0") && own.0.starts_with(b"names_and_ids\0") && unnamed.0 == own.0);
    assert!(named.1 != unnamed.1 && named.1 != own.1 && own.1 != unnamed.1 && own.1 as u32 != std::process::id());
}
#[test] fn errno_and_rounding() {
    let keeps = |mode, path| unsafe {
        assert_eq!(fegetround(), 0x400);
        let error = (fesetround(mode), std::fs::read_link(path).unwrap_err().kind()).1;
        thread::yield_now();
        assert_eq!((fegetround(), std::io::Error::last_os_error().kind()), (mode, error));
    };
    assert_eq!(unsafe { (fegetround(), fesetround(0x400)) }, (0, 0));
    thread::scope(|scope| { scope.spawn(|| keeps(0x800, "/")); keeps(0xc00, "/no/such/file") });
}
#[test] fn detached_threads_give_their_stacks_back() {
    let (sender, receiver) = mpsc::channel();
    let mut places = std::collections::BTreeSet::new();
    for _ in 0..12 {
        let sender = sender.clone();
        thread::spawn(move || sender.send(&raw const sender as usize));
        places.insert(receiver.recv().unwrap());
        thread::sleep(std::time::Duration::from_millis(200));
    }
    assert!(places.len() < 12);
}

#[test] fn counts_its_threads() {
    let barrier = std::sync::Barrier::new(2);
    thread::scope(|scope| {
        scope.spawn(|| barrier.wait());
        let count = std::fs::read_dir("/proc/self/task").unwrap().count();
        barrier.wait();
        assert!(count > 2);
    });
}
#[test] fn blocks_a_signal() {
    let blocked = || { let mut mask = [0; 16]; unsafe { pthread_sigmask(0, std::ptr::null(), &mut mask) }; mask[0] };
    thread::spawn(move || { unsafe { pthread_sigmask(0, &[1 << 9; 16], std::ptr::null_mut()) }; assert_eq!(blocked(), 1 << 9) })
        .join().unwrap();
    assert_eq!(blocked(), 0);
}
#[test] fn reads_its_cpu_time() { thread::spawn(|| assert_eq!(unsafe { clock_gettime(3, &mut [0; 2]) }, 0)).join().unwrap() }
#[test] fn blocks_where_the_scheduler_cannot_see() {
    // The loader holds a lock of its own around the callback.
    extern "C" { fn dl_iterate_phdr(visit: extern "C" fn(usize, usize, usize) -> i32, data: usize) -> i32; }
    extern "C" fn visit(_: usize, _: usize, _: usize) -> i32 { thread::sleep(std::time::Duration::from_millis(1)); 1 }
    thread::scope(|scope| { scope.spawn(|| unsafe { dl_iterate_phdr(visit, 0) }); unsafe { dl_iterate_phdr(visit, 0) } });
}
"#;

#[test]
#[ignore = "long"]
fn a_fiber_is_like_a_thread_or_its_round_gets_real_ones() {
    let run = Project::with_lib(&format!("{SYSTEM}{THREADS}")).run(&ONE_COPY.replace("30", "8"));
    for name in ["thread_locals", "unwinding", "names_and_ids", "errno_and_rounding"] {
        assert_passes(&run, name, false);
    }
    assert_passes(&run, "detached_threads_give_their_stacks_back", false);
    for name in ["counts_its_threads", "blocks_a_signal", "reads_its_cpu_time", "blocks_where_the_scheduler_cannot_see"]
    {
        assert_passes(&run, name, true);
    }
}

const FAILURES: &str = r#"
#[test] fn panics() {
    thread_local!(static OWN: u8 = const { 0 });
    let places = || (&raw const *Box::new(0u64) as usize, OWN.with(|own| own as *const u8 as usize), &raw const *&mut 0 as usize);
    let loses = loses_an_update();
    let mapping = unsafe { mmap(0, 1 << 20, 3, 0x22, -1, 0) };
    let all = (places(), thread::spawn(places).join().unwrap(), mapping);
    if loses {
        // A replay has a process of its own, and has to come to the same message.
        panic!("at {all:?}");
    }
}
#[test] fn deadlocks() { if loses_an_update() { let lock = Mutex::new(()); let _held = lock.lock(); drop(lock.lock()) } }
#[test] fn aborts() { if loses_an_update() { std::process::abort() } }
#[test] fn exits() { if loses_an_update() { std::process::exit(7) } }
#[test] fn overflows_its_stack() {
    fn descend(depth: u64) -> u64 { if depth == u64::MAX { 0 } else { std::hint::black_box([descend(depth + 1); 64])[0] } }
    if loses_an_update() { thread::spawn(|| descend(0)).join().unwrap(); }
}
"#;

#[test]
fn a_failure_on_fibers_is_the_one_that_real_threads_have() {
    let project = Project::with_lib(&format!("{SYSTEM}{FAILURES}"));
    let run = project.run(&ONE_COPY.replace("30", "200"));
    for name in ["panics", "deadlocks", "aborts", "exits", "overflows_its_stack"] {
        run.judges(name, "race");
        // Before it exits, std unmaps memory that the snapshot has.
        assert_eq!(was_refused(&run, name), name == "exits", "{name}\n{}", run.printed());
    }
    run.finding("deadlocks", "deadlock");
    assert_holds(&run.test("exits")["findings"][0]["message"], "7");
    assert_holds(&run.test("overflows_its_stack")["findings"][0]["message"], "overflow");
    let found = run.finding("panics", "panic");
    assert_eq!(replay(&project, found).finding("panics", "panic")["message"], found["message"]);
}

const SET_UPS: &str = r#"
fn table() -> Vec<Arc<u32>> { (0..8_000).map(Arc::new).collect() }
fn spoil(mut table: Vec<Arc<u32>>) {
    for index in [0, 4_000, 7_999] {
        assert_eq!(std::mem::replace(Arc::get_mut(&mut table[index]).unwrap(), 7), index as u32);
    }
    std::mem::forget(table);
}

#[test] fn sound_alone() { let table = table(); loses_an_update(); spoil(table) }
#[test] fn sound_in_copies() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let table = table();
    assert!(CALLS.fetch_add(1, SeqCst) < CALLS.fetch_add(1, SeqCst));
    spoil(table);
}
#[test] fn sound_with_a_pipe() {
    use std::io::{Read, Write};
    let (table, (mut reader, mut writer)) = (table(), std::io::pipe().unwrap());
    writer.write_all(b"x").unwrap();
    loses_an_update();
    drop(writer);
    assert_eq!(reader.read(&mut [0; 2]).unwrap(), 1);
    spoil(table);
}
#[test] fn racy_alone() { let table = table(); assert!(!loses_an_update()); spoil(table) }
#[test] fn racy_in_copies() {
    static INSIDE: AtomicU32 = AtomicU32::new(0);
    let table = table();
    assert_eq!(INSIDE.swap(1, SeqCst), 0);
    INSIDE.store(0, SeqCst);
    spoil(table);
}
"#;

#[test]
#[ignore = "long"]
fn rounds_go_on_from_the_end_of_a_long_set_up() {
    let project = Project::with_lib(&format!("{SYSTEM}{SET_UPS}"));
    let run = project.run("--engine explore --threads 2 --runs 1 --rounds 80 --verbose");
    let resumed = |name: &str| lines_of(&run, name).filter(|line| line.contains("from the end of its set-up")).count();
    for name in ["sound_alone", "sound_in_copies"] {
        assert_passes(&run, name, false);
        assert!(resumed(name) > 60, "{name}\n{}", run.printed());
        assert_eq!(run.test(name)["engines"][0]["covered"]["preemptions"], 2, "{name}\n{}", run.printed());
    }
    assert_passes(&run, "sound_with_a_pipe", true);
    for name in ["racy_alone", "racy_in_copies"] {
        replay(&project, run.finding(name, "panic")).exits(1).never_says("changed");
    }
}
