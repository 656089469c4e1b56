//! The kinds of ELF relocation that the runtime reads.

/// A pointer to a symbol, in a module's data.
pub const ADDRESS: u32 = 257;
/// A slot of the global offset table.
pub const GLOB_DAT: u32 = 1025;
/// A slot that the procedure linkage table jumps through.
pub const JUMP_SLOT: u32 = 1026;
/// A pointer into the module itself, which names no symbol.
pub const RELATIVE: u32 = 1027;
