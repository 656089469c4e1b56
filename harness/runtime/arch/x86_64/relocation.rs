//! The kinds of ELF relocation that the runtime reads.

/// A pointer to a symbol, in a module's data.
pub const ADDRESS: u32 = 1;
/// A slot of the global offset table.
pub const GLOB_DAT: u32 = 6;
/// A slot that the procedure linkage table jumps through.
pub const JUMP_SLOT: u32 = 7;
/// A pointer into the module itself, which names no symbol.
pub const RELATIVE: u32 = 8;
