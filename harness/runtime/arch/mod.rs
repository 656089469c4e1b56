//! All that is particular to a processor: assembly, machine code, system call numbers, relocations and frames.
//!
//! The `explore` flavor needs x86-64 or aarch64. On any other processor the supervisor passes `--cfg portable`, and the
//! other flavors make do with less.

#[cfg(all(target_arch = "aarch64", not(portable)))]
mod aarch64;
#[cfg(portable)]
mod portable;
#[cfg(flavor = "explore")]
mod switch;
#[cfg(not(portable))]
pub mod symbols;
#[cfg(all(target_arch = "x86_64", not(portable)))]
mod x86_64;

#[cfg(all(target_arch = "aarch64", not(portable)))]
pub use aarch64::*;
#[cfg(portable)]
pub use portable::*;
#[cfg(flavor = "explore")]
pub use switch::*;
#[cfg(all(target_arch = "x86_64", not(portable)))]
pub use x86_64::*;

/// Follows a chain of frame records, each a caller's record and a return address, from the one at `frame`.
///
/// # Safety
/// If `lowest` lies in `stack`, all of that above it must be readable.
#[cfg(flavor = "explore")]
#[inline(always)]
unsafe fn frame_records(
    mut frame: usize,
    mut lowest: usize,
    stack: std::ops::Range<usize>,
) -> impl Iterator<Item = u64> {
    // A fiber or a signal handler runs on a stack whose end we do not know.
    let highest = if stack.contains(&lowest) { stack.end - 16 } else { 0 };
    std::iter::from_fn(move || {
        if frame < lowest || frame > highest || frame % 8 != 0 {
            return None;
        }
        // SAFETY: these two words lie in the part of the stack that is in use.
        let [caller, return_address] = unsafe { (frame as *const [usize; 2]).read_volatile() };
        (lowest, frame) = (frame + 16, caller);
        Some(return_address as u64)
    })
}
