//! What libc, libstdc++ and the kernel do for a test: `explore` sees it, and answers as they do.

use crate::support::{Project, Run, repository};

/// One library of these files of tests/unseen.
fn library(files: &[&str], flags: &str) -> Project {
    let project = Project::empty();
    std::os::unix::fs::symlink(repository().join("harness/tests/end_to_end/unseen"), project.path("code")).unwrap();
    let sources: Vec<_> = files.iter().map(|file| format!("code/{file}")).collect();
    project.write("s.yaml", format!("sources: [{{ library: {{ sources: {sources:?}, flags: [{flags}] }} }}]\n"));
    project
}

#[track_caller]
fn assert_all_pass(run: &Run, count: usize) {
    assert_eq!(run.exits(0).names().len(), count);
    run.names().iter().for_each(|name| _ = run.judges(name, "pass"));
}

#[test]
#[ignore = "long"]
fn correct_programs_pass_on_the_real_calls_and_on_the_schedulers() {
    let project = library(&["locks.c", "kernel.c", "library.cc"], "");
    assert_all_pass(&project.run("--suite s.yaml --engine threads --threads 1 --runs 1 --rounds 1"), 45);
    let run = project.run("--suite s.yaml --engine explore --threads 1 --runs 1 --rounds 12");
    assert_all_pass(&run, 45);
    assert_eq!(run.report["not_checked"], serde_json::json!([]), "{}", run.printed());
    for test in run.tests() {
        assert!(test["set_aside"].as_array().is_none_or(Vec::is_empty), "{test}");
    }
}

#[test]
fn waits_go_on_rightly_after_the_scheduler_lets_go() {
    let run = library(&["leaving.c"], "").run("--suite s.yaml --engine explore --threads 1 --runs 1 --rounds 6");
    assert_all_pass(run.says("sends a signal to another thread"), 2);
}

#[test]
#[ignore = "long"]
fn races_inside_libc_and_libstdcxx_are_found() {
    for flags in ["", "-O2, -U_FORTIFY_SOURCE, -D_FORTIFY_SOURCE=2"] {
        let run = library(&["racy.c", "racy.cc"], flags).run("--suite s.yaml --engine explore --rounds 30");
        assert_eq!(run.names().len(), 12);
        for test in run.tests() {
            assert!(test["verdict"] == "race" || test["verdict"] == "conflict", "{flags}: {test}\n{}", run.printed());
        }
        run.finding("test_writer_preference", "deadlock");
        run.finding("test_writing_under_a_read_lock", "data-race");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
#[ignore = "long"]
fn what_rust_does_past_libc_and_llvms_pass_is_seen() {
    let project = Project::with_lib(
        r#"
        fn system_call(number: isize, a: usize, b: usize, c: usize) -> isize {
            let result;
            unsafe {
                std::arch::asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
                    out("rcx") _, out("r11") _);
            }
            result
        }
        #[test] fn makes_a_folder() {
            let path = c"fixed".as_ptr() as usize;
            assert_eq!(system_call(83, path, 0o700, 0), 0);
            assert_eq!(system_call(84, path, 0, 0), 0);
        }
        #[test] fn reads_a_socket() {
            use std::{io::Write, os::fd::AsRawFd};
            let (mut near, far) = std::os::unix::net::UnixStream::pair().unwrap();
            let writer = std::thread::spawn(move || near.write_all(b"x"));
            let mut byte = 0u8;
            assert_eq!((system_call(0, far.as_raw_fd() as usize, &raw mut byte as usize, 1), byte), (1, b'x'));
            assert_eq!(system_call(0, usize::MAX, 0, 0), -9);
            writer.join().unwrap().unwrap();
        }
        #[test] fn binds_an_abstract_name() {
            use std::os::{linux::net::SocketAddrExt, unix::net::{SocketAddr, UnixListener}};
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(env!("CARGO_MANIFEST_DIR")).unwrap()).unwrap();
        }
        #[test] fn waits_for_a_grandchild() {
            use std::process::{Command, Stdio};
            let script = "(sleep .05; echo ok) &";
            let mut child = Command::new("sh").args(["-c", script]).stdout(Stdio::piped()).spawn().unwrap();
            child.wait().unwrap();
            let reader = std::thread::spawn(move || std::io::read_to_string(child.stdout.unwrap()));
            assert_eq!(reader.join().unwrap().unwrap(), "ok\n");
        }
        #[test] fn stores_a_vector() {
            use std::arch::x86_64::__m256i;
            static mut TARGET: __m256i = unsafe { std::mem::zeroed() };
            fn put(to: *mut __m256i, value: __m256i) { unsafe { *to = value } }
            put(&raw mut TARGET, unsafe { std::mem::zeroed() });
        }
        "#,
    );
    project.run("grandchild --engine explore --threads 1 --runs 1 --rounds 3").exits(0).never_says("deadlock");
    let run = project.run(&format!("{} --skip grandchild", crate::support::EXPLORE));
    run.judges("binds_an_abstract_name", "conflict").finding("stores_a_vector", "data-race");
    run.judges("makes_a_folder", "conflict").says("fixed").judges("reads_a_socket", "pass");
    run.never_says("left the scheduler's control");
}

#[test]
fn prebuilt_code_is_listed_and_still_raced_against() {
    let project = Project::empty();
    let echo = "#include <unistd.h>\nstatic long last;\nlong echo(long x) { last = x; usleep(100); return last; }\n";
    let count = "static int calls;\nint count(void) { return __atomic_add_fetch(&calls, 1, __ATOMIC_SEQ_CST); }\n";
    project.write("echo.c", echo).write("count.c", count);
    let build = "cc -fPIC -c echo.c && ar rc libecho.a echo.o && cc -shared -fPIC count.c -o libcount.so";
    Run::of(crate::support::clean_command("sh", &project.path("")).args(["-c", build])).exits(0);
    project.write("a.c", "long echo(long);\nint test_echo(void) { long x; return echo((long)&x) != (long)&x; }\n");
    project.write("b.c", "int count(void);\nint test_count(void) { return !count(); }\n");
    let folder = project.path("").display().to_string();
    let suite = format!(
        "sources:\n- library: {{ sources: [a.c], libraries: [echo], flags: [-L.] }}\n\
        - library: {{ sources: [b.c], libraries: [count], flags: [-L., '-Wl,-rpath,{folder}'] }}\n"
    );
    let run = project.write("s.yaml", suite).run(&format!("--suite s.yaml {}", crate::support::EXPLORE));
    run.judges("test_echo", "race").judges("test_count", "pass").says("memory accesses in the native library echo");
    let gaps = run.report["not_checked"].as_array().unwrap().iter();
    let unordered: Vec<_> = gaps.filter(|gap| gap["code"] == "unseen-ordering").map(|gap| &gap["what"]).collect();
    assert_eq!(unordered, ["data races and stale loads in b, which loads libcount.so"]);
}
