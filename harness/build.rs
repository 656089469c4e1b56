fn main() {
    // The library embeds this folder, and `include_dir!` cannot tell cargo that.
    println!("cargo::rerun-if-changed=runtime");
}
