//! Tells what a piece of inline assembly may do, from its text.

mod aarch64;
mod x86_64;

/// From the least that the runtime has to allow for, to the most. The numbers are the argument of `__tsan_asm`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// It works on registers only, as `pause` and `cpuid` do.
    None = 0,
    /// It is a barrier or an atomic instruction.
    Fence = 1,
    Memory = 2,
    SystemCall = 3,
}

/// Assembly that is nothing but a fence, and so tells the thread nothing of what memory held. The numbers go on from
/// those of [`Effect`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    Full = 4,
    Acquire = 5,
    Release = 6,
}

/// What the assembly of one processor looks like. Its functions take [`Syntax::statements`].
pub struct Syntax {
    comments: &'static [&'static str],
    effect: fn(&[String]) -> Effect,
    fence: fn(&[String]) -> Option<Fence>,
    system_calls: &'static [&'static str],
    /// Where Linux takes a call's number and its arguments, as LLVM's constraints name the registers. A narrow value may
    /// give one another name.
    pub inputs: [&'static [&'static str]; 7],
    /// Where it puts the result, and what else the instruction overwrites.
    pub result: &'static [&'static str],
    pub clobbered: &'static [&'static str],
}

impl Syntax {
    /// Takes a target's triple, or only its first part.
    pub fn of(target: &str) -> &'static Self {
        if target.starts_with("aarch64") { &aarch64::SYNTAX } else { &x86_64::SYNTAX }
    }

    pub fn effect(&self, text: &str) -> Effect {
        (self.effect)(&self.statements(text))
    }

    pub fn lone_fence(&self, text: &str) -> Option<Fence> {
        (self.fence)(&self.statements(text))
    }

    pub fn is_lone_syscall(&self, text: &str) -> bool {
        matches!(&self.statements(text)[..], [only] if self.system_calls.contains(&only.as_str()))
    }

    /// In lower case, without comments, labels and what goes to other sections.
    fn statements(&self, text: &str) -> Vec<String> {
        let mut code = text.to_ascii_lowercase();
        while let Some((before, rest)) = code.split_once("/*") {
            code = format!("{before} {}", rest.split_once("*/").map_or("", |(_, after)| after));
        }
        let (mut statements, mut other_sections) = (Vec::new(), 0);
        for line in code.lines() {
            let end = self.comments.iter().filter_map(|start| line.find(start)).min().unwrap_or(line.len());
            for statement in line[..end].split(';') {
                let words: Vec<_> = statement.split_whitespace().skip_while(|word| word.ends_with(':')).collect();
                match words.first().copied() {
                    Some(".pushsection") => other_sections += 1,
                    Some(".popsection") => other_sections -= 1,
                    Some(_) if other_sections == 0 => statements.push(words.join(" ")),
                    _ => {}
                }
            }
        }
        statements
    }
}

/// The mnemonic, and the operands.
fn parts(statement: &str) -> (&str, &str) {
    statement.split_once(' ').unwrap_or((statement, ""))
}

/// Bytes that a directive emits may be any instruction.
fn emits_bytes(mnemonic: &str) -> bool {
    [".byte", ".word", ".long", ".quad", ".inst"].contains(&mnemonic)
}
