//! The process that loads a C or C++ library under test.

fn main() {
    racehorse_runtime::host_main()
}
