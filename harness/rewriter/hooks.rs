//! Finds the instructions that LLVM's pass would lose, and calls the runtime for each.

use crate::assembly::{Effect, Fence, Syntax};
use crate::llvm::{Builder, Kind, Module, Value};
use crate::syscall;

pub fn add(module: Module) {
    let syntax = Syntax::of(&module.target());
    for function in module.functions() {
        // A naked function has no frame from which to call anything.
        if function.is_declaration() || function.has_attribute("naked") {
            continue;
        }
        // Set before the optimiser runs, this keeps it from adding loads, which would look like data races.
        module.add_attribute(function, "sanitize_thread");
        let instructions = function.instructions();
        hide_unused_halves(module, &instructions);
        for instruction in instructions {
            let before = || Builder::before(module, instruction);
            match instruction.kind() {
                Kind::WeakExchange => weak_exchange(&before(), function, instruction),
                Kind::MinOrMax(name) => min_or_max(&before(), instruction, name),
                Kind::Load => wide(before, instruction.operand(0), instruction, "__tsan_read_range"),
                Kind::Store => wide(before, instruction.operand(1), instruction.operand(0), "__tsan_write_range"),
                Kind::VolatileLoad => volatile(&before(), instruction.operand(0), instruction, false),
                Kind::VolatileStore => volatile(&before(), instruction.operand(1), instruction.operand(0), true),
                Kind::VolatileCopy => volatile_copy(&before(), instruction),
                Kind::Assembly { text, constraints } => {
                    inline_assembly(&before(), instruction, &text, &constraints, syntax)
                }
                Kind::MemoryFence => announce(&before(), Fence::Full as u64),
                Kind::Comparison => comparison(&before(), instruction),
                Kind::Other => {}
            }
        }
    }
}

/// To read the tag of an enum of two words, such as an `Option<UnsafeCell<u32>>`, unoptimised code loads both. The program
/// never asked for the other, which a thread may well be writing.
fn hide_unused_halves(module: Module, instructions: &[Value]) {
    let mut loads = instructions.to_vec();
    loads.retain(|load| matches!(load.kind(), Kind::Load) && !load.is_atomic());
    for pair in loads.windows(2).filter(|pair| pair[0].has_the_line_of(pair[1])) {
        for (half, other) in [(pair[0], pair[1]), (pair[1], pair[0])] {
            if half.is_unused() && !other.is_unused() {
                Builder::before(module, half).hide_from_pass(half);
            }
        }
    }
}

/// Calls GCC's form, which returns success and so can fail while the value is as expected.
fn weak_exchange(builder: &Builder, function: Value, exchange: Value) {
    let [address, expected, new] = [0, 1, 2].map(|index| exchange.operand(index));
    let bits = 8 * builder.size_of(new);
    let slot = builder.local(function, expected.type_of());
    builder.hide_from_pass(builder.store(expected, slot));
    let [success, failure] = exchange.exchange_orderings().map(|ordering| builder.number(32, ordering));
    let arguments = [address, slot, builder.convert(new, builder.integer(bits)), success, failure];
    let hook = format!("__tsan_atomic{bits}_compare_exchange_weak");
    let succeeded = builder.call(&hook, builder.integer(32), &arguments);
    let old = builder.load(expected.type_of(), slot);
    builder.hide_from_pass(old);
    let fields = [(0, old), (1, builder.convert(succeeded, builder.integer(1)))];
    exchange.replace_with(builder.record(exchange.type_of(), &fields));
}

fn min_or_max(builder: &Builder, update: Value, name: &str) {
    let hook = format!("__tsan_atomic{}_fetch_{name}", 8 * builder.size_of(update));
    let arguments = [update.operand(0), update.operand(1), builder.number(32, update.ordering())];
    update.replace_with(builder.call(&hook, update.type_of(), &arguments));
}

/// LLVM's pass skips an access of over 16 bytes, such as that of an AVX vector.
fn wide(before: impl Fn() -> Builder, address: Value, value: Value, hook: &str) {
    if !address.is_local() {
        let builder = before();
        if let size @ 17.. = builder.size_of(value) {
            builder.call(hook, builder.void(), &[address, builder.number(64, size)]);
        }
    }
}

fn volatile(builder: &Builder, address: Value, value: Value, writes: bool) {
    let size = builder.size_of(value);
    // LLVM's pass takes these sizes.
    if ![0, 1, 2, 4, 8, 16].contains(&size) {
        volatile_range(builder, address, builder.number(64, size), writes);
    }
}

/// `write_volatile` of a struct, which LLVM's pass would report as a plain `memcpy`.
fn volatile_copy(builder: &Builder, copy: Value) {
    volatile_range(builder, copy.operand(0), copy.operand(2), true);
    builder.hide_from_pass(copy);
}

fn volatile_range(builder: &Builder, address: Value, length: Value, writes: bool) {
    builder.call("__tsan_volatile_range", builder.void(), &[address, length, builder.number(32, writes.into())]);
}

fn comparison(builder: &Builder, call: Value) {
    for side in [0, 1] {
        builder.call("__tsan_read_range", builder.void(), &[call.operand(side), call.operand(2)]);
    }
}

fn inline_assembly(builder: &Builder, call: Value, text: &str, constraints: &str, syntax: &Syntax) {
    if syntax.is_lone_syscall(text) && syscall::replace(builder, call, constraints, syntax).is_some() {
        return;
    }
    let effect = syntax.effect(text);
    // Without this clobber, the author has promised that it touches no memory.
    let is_nomem = !constraints.contains("~{memory}");
    if let Some(fence) = syntax.lone_fence(text) {
        announce(builder, fence as u64);
    } else if effect != Effect::None && !(effect == Effect::Memory && is_nomem) {
        announce(builder, effect as u64);
    }
}

fn announce(builder: &Builder, kind: u64) {
    builder.call("__tsan_asm", builder.void(), &[builder.number(32, kind)]);
}
