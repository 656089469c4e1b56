//! The `explore` build sees all of a Rust program, or says what it does not see.

use crate::support::{EXPLORE, Project, Run, TURNSTILE, assert_holds};

fn gaps<'a>(run: &'a Run, code: &str) -> Vec<&'a serde_json::Value> {
    run.report["not_checked"].as_array().unwrap().iter().filter(|gap| gap["code"] == code).collect()
}

#[test]
fn dylibs_and_every_atomic_operation_make_steps() {
    let project = Project::with_lib(
        r#"
        use std::sync::atomic::{AtomicI8, AtomicU64, Ordering::SeqCst};
        #[test] fn in_a_dylib() { dep::enter() }
        #[test] fn by_fetch_max() {
            static HIGH: AtomicU64 = AtomicU64::new(0);
            let id = HIGH.load(SeqCst) + 1;
            assert!(HIGH.fetch_max(id, SeqCst) < id);
        }
        #[test] fn rewritten_operations_keep_their_results() {
            let (signed, unsigned) = (AtomicI8::new(-3), AtomicU64::new(u64::MAX));
            assert_eq!([signed.fetch_max(2, SeqCst), signed.fetch_min(-7, SeqCst), signed.load(SeqCst)], [-3, 2, -7]);
            assert_eq!([unsigned.fetch_min(4, SeqCst), unsigned.fetch_max(3, SeqCst)], [u64::MAX, 4]);
            assert_eq!(unsigned.compare_exchange_weak(5, 6, SeqCst, SeqCst), Err(4));
            while unsigned.compare_exchange_weak(4, 6, SeqCst, SeqCst).is_err() {}
            let id: u32;
            #[cfg(target_arch = "x86_64")]
            unsafe { std::arch::asm!("syscall", inlateout("rax") 39 => id, out("rcx") _, out("r11") _) };
            #[cfg(target_arch = "aarch64")]
            unsafe { std::arch::asm!("svc 0", in("x8") 172, out("x0") id) };
            assert_eq!((unsigned.into_inner(), id), (6, std::process::id()));
        }
        "#,
    );
    project.append("Cargo.toml", "[dependencies]\ndep = { path = \"dep\" }\n");
    let manifest =
        "[package]\nname = \"dep\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[lib]\ncrate-type = [\"dylib\"]\n";
    project.write("dep/Cargo.toml", manifest).write("dep/src/lib.rs", TURNSTILE);
    let run = project.run(&format!("{EXPLORE} -p subject"));
    run.judges("in_a_dylib", "race").judges("by_fetch_max", "conflict");
    run.judges("rewritten_operations_keep_their_results", "pass");
    assert!(gaps(&run, "unseen-ordering").is_empty(), "{}", run.printed());
}

#[test]
fn a_build_that_goes_round_the_rewriter_says_so_and_is_still_explored() {
    let project = Project::with_lib(&format!("{TURNSTILE}#[test] fn enters() {{ enter() }}\n"));
    project.write("own-rustc", "#!/bin/sh\nshift\nexec rustc \"$@\"\n");
    std::fs::set_permissions(project.path("own-rustc"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let run = Run::of(project.command(EXPLORE).env("RUSTC_WRAPPER", project.path("own-rustc")));
    run.judges("enters", "race");
    assert_holds(&gaps(&run, "unseen-ordering")[0]["reason"], "does not run the compiler that it is given");
}
