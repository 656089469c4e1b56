//! The model's unit tests, one file for each of its parts.

mod arena;
mod clock;
mod lock_cycles;
mod races;
mod replay;
mod round;
mod stale_loads;
mod vector_clocks;
mod waking;
